import numpy as np
import shap

import truth
from gemfix_plugins.games import Model, ModelGame
from gemfix_plugins.games.imputer import Baseline
from gemfix_plugins.gemfix.gp import tuning


def neighbours(example, **options):
    model = Model(lambda x: x.reshape(len(x), -1).sum(1))
    return ModelGame(model, Baseline(0 * example), example, example[None], **options).neighbours


def test_patches_that_share_an_edge_are_neighbours_and_columns_are_not():
    image = np.array([[1.0, 0.0], [1.0, 1.0]])  # the second patch equals the baseline
    found = neighbours(image, names=list("abcd"), players=np.arange(4).reshape(2, 2))
    assert found.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    assert neighbours(np.ones(4), names=list("abcd")) is None


def test_words_borrow_relevance_from_their_neighbours(monkeypatch):
    words = [f"w{at}" for at in range(120)]

    def error(seed):
        weights, start = np.zeros(120), 10 * seed
        weights[start : start + 30] = np.random.default_rng(seed).normal(size=30)

        def model(texts):
            return [np.isin(words, text.replace("...", " ").split()) @ weights for text in texts]

        explainer = shap.Explainer(model, shap.maskers.Text(), algorithm="gemfix", seed=seed)
        return truth.relative_error(explainer(" ".join(words), max_evals=50).values, weights)

    found = np.mean(list(map(error, range(8))))
    monkeypatch.setattr(tuning, "NEIGHBOUR_STEPS", 0)
    assert found < 0.9 * np.mean(list(map(error, range(8))))
