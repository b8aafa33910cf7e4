"""Building blocks of synthetic graphs: kernels, position sampling and edge sampling."""
