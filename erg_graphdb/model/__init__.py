"""Generative models and their likelihoods: edges, degrees, weights and partition priors."""
