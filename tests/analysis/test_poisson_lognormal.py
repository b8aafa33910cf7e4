import numpy as np
import pytest
from scipy import stats

from erg_graphdb.analysis.poisson_lognormal import compute_moments, compute_normal_scores


def integrate_tails(counts, log_mean, variance):
    """The reference: P(X > count | X > 0), by the trapezoidal rule."""
    z_scores = np.linspace(-10, 10, 2001)
    rates = np.exp(log_mean + np.sqrt(variance) * z_scores)
    tails = stats.poisson.sf(np.r_[0, counts][:, None], rates) @ stats.norm.pdf(z_scores)
    return tails[1:] / tails[0]


@pytest.mark.parametrize("variance", [1e-4, 0.1, 1])
@pytest.mark.parametrize("mean", [0.05, 1, 30])
def test_tails_and_means_match_numerical_integration(mean, variance):
    counts = np.arange(1.0, 200)
    expected = integrate_tails(counts, np.log(mean), variance)
    scores = compute_normal_scores(counts, np.full(199, np.log(mean)), np.full(199, variance))
    is_compared = expected > 1e-12
    np.testing.assert_allclose(
        stats.norm.sf(scores[1, is_compared]), expected[is_compared], rtol=0.06
    )
    expected_mean = 1 + integrate_tails(np.arange(1, 2000), np.log(mean), variance).sum()
    assert compute_moments(np.log([mean]), variance).means == pytest.approx(expected_mean, rel=0.01)


def test_large_counts_are_lognormal_far_into_the_tails():
    z_scores = np.array([-60.0, -1, 0, 2, 60])
    scores = compute_normal_scores(np.exp(25 + 0.1 * z_scores), np.full(5, 25.0), np.full(5, 0.01))
    np.testing.assert_allclose(scores, [z_scores, z_scores], atol=0.01)
