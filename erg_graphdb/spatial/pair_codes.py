"""The uint16 code of a node pair: `level * LEVEL_STRIDE + 2 * band + is_edge`.

A level is a rounded logarithm: a sampled non-edge represents `2 ** (level / LEVELS_PER_DOUBLING)`
non-edges. Adding the level offsets of two factors to a code multiplies that multiplicity by them,
so a per-pair quantity is one lookup in a table indexed by code.

The decoders accept arrays from Python and scalars from Numba kernels.
"""

import numpy as np
from numba.extending import register_jitable

from ..arrays import Floats, Ints
from .bands import MAX_BAND_COUNT

LEVEL_STRIDE = 2 * MAX_BAND_COUNT
LEVELS_PER_DOUBLING = 4
# A non-edge from this code up is pooled: it represents the nodes around its target, and not the
# target itself, whose own label would only be sampling noise. Pool p has the nodes 16p to 16p + 15.
MIN_POOLED_CODE = 6 * LEVEL_STRIDE
POOL_SHIFT = 4


@register_jitable
def encode_non_edges(bands: Ints) -> Ints:
    """Return the codes of non-edges of multiplicity 1 in `bands`."""
    return 2 * bands


def encode_edges(bands: Ints) -> Ints:
    """Return the codes of edges in `bands`."""
    return 2 * bands + 1


def encode_sampled_non_edges(bands: Ints, inclusion_probabilities: Floats) -> Ints:
    """Return the codes of non-edges whose multiplicity is 1 / `inclusion_probabilities`."""
    levels = np.rint(-LEVELS_PER_DOUBLING * np.log2(inclusion_probabilities))
    return (levels * LEVEL_STRIDE + encode_non_edges(bands)).astype(np.uint16)


@register_jitable
def replace_bands(codes: Ints, bands: Ints) -> Ints:
    """Return the codes that the same pairs would have in `bands`."""
    return codes - strip_levels(codes) + decode_edge_flags(codes) + encode_non_edges(bands)


def clear_edge_flags(codes: Ints) -> Ints:
    """Return the codes that the same pairs would have as non-edges."""
    return codes - decode_edge_flags(codes)


@register_jitable
def decode_edge_flags(codes: Ints) -> Ints:
    """Return 1 for an edge and 0 for a non-edge."""
    return codes & 1


def decode_bands(codes: Ints) -> Ints:
    """Return the distance band of each code."""
    return strip_levels(codes) // 2


@register_jitable
def decode_multiplicities(codes: Ints) -> Floats:
    """Return the number of pairs that each code represents."""
    return 2.0 ** (codes // LEVEL_STRIDE / LEVELS_PER_DOUBLING)


@register_jitable
def strip_levels(codes: Ints) -> Ints:
    """Return the codes that the same pairs would have with multiplicity 1."""
    return codes % LEVEL_STRIDE


def pack_code_table(non_edge_values: Floats, edge_values: Floats) -> Floats:
    """Pack two arrays that broadcast to (level_count, band_count) into a table indexed by code."""
    level_count, band_count = np.broadcast_shapes(non_edge_values.shape, edge_values.shape)
    table = np.zeros((level_count, MAX_BAND_COUNT, 2), np.float32)
    table[:, :band_count, 0], table[:, :band_count, 1] = non_edge_values, edge_values
    return table.ravel()


def unpack_code_table(table: Floats, band_count: int) -> Floats:
    """View the last axis of `table`, indexed by code, as (level, band, is_edge)."""
    return table.reshape(*table.shape[:-1], -1, MAX_BAND_COUNT, 2)[..., :band_count, :]
