"""The algorithms, test and thresholds of Abbe, Baccelli and Sankararaman (arXiv 1706.09942)."""
