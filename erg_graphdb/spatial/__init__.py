"""Spatial indexing: the k-d ordering, distance bands, and the node pairs in the likelihood."""
