import numpy as np
import pytest

from gemfix_plugins.tabular import effects
from gemfix_plugins.tabular.table import Table


@pytest.mark.parametrize("seed", range(5))
def test_few_knots_give_the_exact_effects_of_straight_lines_with_gaps(seed, monkeypatch):
    monkeypatch.setattr(effects, "FINE_ROWS", 100)
    rng = np.random.default_rng(seed)
    table = np.c_[rng.lognormal(size=900), rng.normal(size=900).round(1), rng.integers(3, size=900)]
    table[rng.integers(900, size=30), 1] = rng.choice([np.nan, np.inf, -np.inf], 30)

    def terms(x):
        return np.nan_to_num(x, nan=7, posinf=-5, neginf=9) * [2, -1, 3]

    found = effects.main_effects(Table(lambda x: terms(x).sum(1), table), np.arange(900), 1, rng)
    np.testing.assert_allclose(found[..., 0], terms(table) - terms(table).mean(0), atol=1e-10)
