import numpy as np
import pytest

from hosted import explain_row


@pytest.mark.parametrize("seed", range(5))
def test_straight_lines_with_gaps_are_exact_with_too_many_values_to_try_each(seed):
    rng, count = np.random.default_rng(seed), 100_000
    table = np.c_[rng.lognormal(size=count), rng.normal(size=count), rng.integers(3, size=count)]
    table[rng.integers(count, size=3000), 1] = rng.choice([np.nan, np.inf, -np.inf], 3000)

    def terms(x):
        return np.nan_to_num(x, nan=7, posinf=-5, neginf=9) * [2, -1, 3]

    result = explain_row(lambda x: terms(x).sum(1), table, np.ones(3))
    np.testing.assert_allclose(result.values, terms(np.ones(3)) - terms(table).mean(0), atol=1e-10)
    assert not result.exact  # the background was sampled
