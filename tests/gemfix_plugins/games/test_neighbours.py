import numpy as np
import shap

import gemfix_plugins as gf
import truth
from hosted import games_of


def total(x):
    return x.reshape(len(x), -1).sum(1)


def test_patches_that_share_an_edge_are_neighbours_and_columns_are_not():
    image = np.array([[1.0, 0.0], [1.0, 1.0]])[..., None]  # the second patch equals the baseline
    masker, patches = shap.maskers.Image(0 * image), np.arange(4).reshape(2, 2)
    (game,) = games_of(total, masker, image[None], segments=patches)
    assert game.neighbours.tolist() == [[0, 1], [1, 0], [1, 2], [2, 1]]
    (game,) = games_of(total, np.zeros((1, 4)), np.ones((1, 4)))
    assert game.neighbours is None


def test_words_borrow_relevance_from_their_neighbours():
    words = [f"w{at}" for at in range(120)]

    def errors(seed):
        weights, start = np.zeros(120), 10 * seed
        weights[start : start + 30] = np.random.default_rng(seed).normal(size=30)

        def model(texts):
            return [np.isin(words, text.replace("...", " ").split()) @ weights for text in texts]

        explainer = shap.Explainer(model, shap.maskers.Text(), algorithm="gemfix", seed=seed)
        as_text = explainer(" ".join(words), max_evals=50)
        unordered = gf.GemFix(budget=50, seed=seed).explain_game(lambda z: z @ weights, 120)
        return [truth.relative_error(found.values, weights) for found in (as_text, unordered)]

    as_text, unordered = np.mean(list(map(errors, range(8))), 0)
    assert as_text < 0.9 * unordered
