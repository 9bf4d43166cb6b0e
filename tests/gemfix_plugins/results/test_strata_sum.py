from itertools import combinations

import numpy as np
import pytest

import truth
from gemfix_plugins.results.closed_form import ClosedForm
from gemfix_plugins.results.strata_sum import StrataSum

D = 6


@pytest.mark.parametrize(("width", "unlike"), [(6, 0.6), (4, 0.3), (2, 1e-18)])
def test_values_and_indices_follow_the_definition(width, unlike):
    rng = np.random.default_rng(width)
    anchors, weights = rng.random((7, width)) < 0.5, rng.normal(size=(5, 7))
    players = rng.random((5, D)).argsort(1)[:, :width]
    part, masks = StrataSum(anchors, players, weights, unlike, -2.0, D), truth.coalitions(D)
    distances = (masks[:, players][:, :, None] != anchors).sum(-1)
    table = -2 * (weights * unlike**distances).sum((1, 2))
    np.testing.assert_allclose(part.at(masks), table, atol=1e-9)
    for subset in (subset for order in (1, 2, 3) for subset in combinations(range(D), order)):
        for index in ("mobius", "shapley", "banzhaf"):
            found = ClosedForm(D, (part,)).index(subset, index)
            assert found == pytest.approx(truth.interaction(table, subset, index), abs=1e-9)
