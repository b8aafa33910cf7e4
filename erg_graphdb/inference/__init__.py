"""Inference: belief propagation, label alignment, model selection and uncertainty."""
