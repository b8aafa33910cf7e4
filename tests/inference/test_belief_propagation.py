import itertools

import numpy as np
import pytest

from erg_graphdb.inference import belief_propagation as module
from erg_graphdb.inference.belief_propagation import (
    Beliefs,
    MarkovField,
    compute_posterior,
    propagate_beliefs,
)
from erg_graphdb.spatial.pair_codes import MIN_POOLED_CODE
from erg_graphdb.spatial.pairs import build_pair_list

TREE = np.array([[0, 1], [1, 2], [1, 3], [3, 4], [3, 5], [5, 6]], np.int32)


def build_field(endpoints, ratios, prior):
    pairs, entries = build_pair_list(len(prior), endpoints)
    entry_ratios = np.empty(pairs.entry_count, np.float32)
    entry_ratios[entries] = ratios[:, None]
    return MarkovField(pairs, entry_ratios, prior.astype(np.float32)), entries


def run_propagation(field, block=None):
    beliefs = Beliefs.from_marginals(np.ones_like(field.prior), field.pairs)
    for _ in range(30):
        propagate_beliefs(field, beliefs, 1, block)
    return beliefs


@pytest.mark.parametrize(("k", "tolerance"), [(2, 1e-4), (3, 0.05)])
@pytest.mark.parametrize("seed", range(3))
def test_marginals_on_a_tree_match_enumeration(k, tolerance, seed):
    # Exact for two labels. For more, one number per pair approximates the message.
    rng = np.random.default_rng(seed)
    ratios, prior = np.exp(rng.normal(0, 1.2, len(TREE))), rng.dirichlet(np.ones(k), 7)
    labellings = np.array(list(itertools.product(range(k), repeat=7)))
    is_same = labellings[:, TREE[:, 0]] == labellings[:, TREE[:, 1]]
    weight = np.where(is_same, ratios, 1).prod(axis=1) * prior[range(7), labellings].prod(axis=1)

    field, entries = build_field(TREE, ratios, prior)
    beliefs = run_propagation(field)
    coassignment, likelihood = compute_posterior(field, beliefs, np.arange(7))
    marginals = np.tensordot(weight, np.eye(k)[labellings], 1) / weight.sum()
    assert beliefs.marginals == pytest.approx(marginals, abs=tolerance)
    assert coassignment[entries[:, 0]] == pytest.approx(
        weight @ is_same / weight.sum(), abs=tolerance
    )
    assert likelihood == pytest.approx(np.log(weight.sum()), abs=tolerance)


def test_binary_sweep_matches_general_sweep():
    rng = np.random.default_rng(0)
    endpoints = np.argwhere(np.triu(rng.random((90, 90)) < 0.9, 1)).astype(np.int32)
    field = build_field(
        endpoints, np.exp(rng.normal(0, 0.1, len(endpoints))), rng.dirichlet([2, 2], 90)
    )[0]
    block = (np.arange(90) >= 80).astype(np.int32)
    general = Beliefs.from_marginals(np.ones((90, 2)), field.pairs)
    buffer = np.tile(general.marginals, (2, 1))
    flags = (*np.ones((2, 90), bool), np.ones((2, 90), bool))
    pools = np.tile(module.average_pools(field.pairs, general.marginals), (2, 1))
    for _ in range(30):
        module.sweep_general(
            0, 6, field.pairs, field.ratios, field.prior, block, general, buffer, pools, *flags
        )
    assert run_propagation(field, block).marginals == pytest.approx(general.marginals, abs=1e-4)


@pytest.mark.parametrize("k", [2, 3])
def test_high_degree_node_does_not_overflow(k):
    spokes = np.column_stack([np.zeros(5000, np.int32), np.arange(1, 5001, dtype=np.int32)])
    prior = np.full((5001, k), 1e-6)
    prior[:2400, 0] = prior[2400:, 1] = 1
    prior[0] = 1
    assert (
        run_propagation(build_field(spokes, np.full(5000, 900.0), prior)[0]).marginals[0, 1] > 0.999
    )


@pytest.mark.parametrize("k", [2, 3])
def test_pooled_pair_acts_through_the_mean_of_its_pool(k):
    # Node 16 has one pooled non-edge, to a node whose label is the rare one in pool 0.
    chain = np.column_stack([np.arange(16), np.roll(np.arange(16), 1)])
    prior = np.full((17, k), 1e-9)
    prior[:12, 0] = prior[12:16, 1] = prior[16] = 1
    field, entries = build_field(np.vstack([chain, [15, 16]]).astype(np.int32), np.ones(17), prior)
    field.pairs.codes[entries[-1]], field.ratios[entries[-1]] = MIN_POOLED_CODE, 0.5
    marginal = run_propagation(field).marginals[16]
    assert marginal[0] / marginal[1] == pytest.approx(0.5 ** ((24 - 9) / 33), rel=0.01)
