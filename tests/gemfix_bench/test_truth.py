import numpy as np
import pytest

import truth
from gemfix_bench import problems
from gemfix_bench.truth import for_tree_shap, of_table


@pytest.mark.parametrize("position", range(4))
def test_exact_values_of_each_model_equal_enumeration(position):
    rng = np.random.default_rng(0)
    features = for_tree_shap(rng.normal(size=(200, 7)))
    _, model, exact = problems._models(7, 0)[position]
    model.fit(features, features[:, :3].prod(1) + features.sum(1))
    game = truth.tabular_game(model.predict, features[0], features[1:4])
    expected = truth.shapley(game, 7)
    assert truth.relative_error(exact(model, features[0], features[1:4]), expected) < 1e-4
    np.testing.assert_allclose(of_table(game(truth.coalitions(7))), expected, atol=1e-12)
