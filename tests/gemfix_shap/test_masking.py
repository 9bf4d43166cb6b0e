import numpy as np
import pandas as pd
import pytest
import shap
from numpy.testing import assert_allclose

import gemfix_plugins  # noqa: F401
import truth


def model(x):
    return x[:, 0] * x[:, 1] + x[:, 2]


def zero_out(mask, row):
    return (row * mask)[None]


def explain(masker, *inputs, model=model, **settings):
    return shap.Explainer(model, masker, algorithm="gemfix", **settings)(*inputs)


def test_a_frames_columns_name_the_players_and_can_be_grouped():
    frame = pd.DataFrame({"a": [2], "b": [3], "c": [1]})
    assert dict(explain(zero_out, frame)[0].interactions) == pytest.approx({("a", "b"): 6})
    grouped = explain(zero_out, frame.iloc[0], groups={"both": ["a", "b"]})
    assert grouped.feature_names == ["both", "c"]
    assert_allclose(grouped.values, [6, 1])


def test_a_masker_may_edit_its_row_and_reuse_a_buffer():
    buffer, rows = np.zeros((1, 3)), np.array([[2.0, 3, 1]])

    def careless(mask, row):
        row[~mask] = 0
        buffer[:] = row
        return buffer

    assert_allclose(explain(careless, rows).values, [[3, 3, 1]])
    assert rows.tolist() == [[2, 3, 1]]


def test_each_mask_may_give_its_own_number_of_rows():
    def masker(mask, row):
        return np.where(mask, row, np.arange(1 + mask.sum())[:, None])

    row = np.array([2.0, 3, 1])
    exact = truth.shapley(lambda masks: [model(masker(mask, row)).mean() for mask in masks], 3)
    assert_allclose(explain(masker, row).values, exact)


class Halves(shap.maskers.Masker):
    shape = (1, 2)
    feature_names = ("front", "back")

    def __call__(self, mask, row):
        return (pd.DataFrame([row * np.repeat(mask, 2)], columns=list("abcd")),)


def test_a_masker_object_may_have_its_own_players():
    e = explain(Halves(), np.array([[1, 2, 3, 4]]), model=lambda x: x.a + x.b * x.d)
    assert_allclose(e.values, [[5, 4]])
    assert dict(e[0].interactions) == pytest.approx({("front", "back"): 8})


def test_a_tabular_subclass_that_masks_differently_is_called():
    class Negating(shap.maskers.Independent):
        def __call__(self, mask, row):
            return (np.where(mask, row, -row)[None],)

    e = explain(Negating(np.ones((1, 3))), np.ones(3), model=lambda x: x.sum(1))
    assert_allclose(e.values, [2, 2, 2])


def test_a_model_with_two_inputs_gives_two_explanations():
    first, second = explain(
        lambda mask, x, y: (zero_out(mask[:2], x), zero_out(mask[2:], y)),
        np.array([[2.0, 3]]),
        np.array([[5.0]]),
        model=lambda x, y: x.prod(1) + x[:, 0] * y[:, 0],
    )
    assert_allclose(first.values, [[8, 3]])
    assert_allclose(second.values, [[5]])
    assert dict(first[0].interactions) == pytest.approx({(0, 1): 6})
    assert dict(first[0].result.interactions) == pytest.approx({(0, 1): 6, (0, 2): 10})


def test_the_model_gets_no_more_rows_than_the_budget_and_the_reported_set_up():
    sizes = []

    def counted(x):
        sizes.append(len(x))
        return np.tanh(x.sum(1))

    explainer = shap.Explainer(counted, zero_out, algorithm="gemfix")
    result = explainer(np.ones(12), max_evals=40, batch_size=7).result
    assert max(sizes) == 7
    assert sum(sizes) == result.evaluations + result.context.setup_rows
    assert result.evaluations <= 40


def test_a_random_masker_is_never_called_exact():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="different outputs"):
        e = explain(lambda mask, row: np.where(mask, row, rng.normal(size=(2, 3))), np.ones(3))
    assert not e.result.exact
    assert (e.error_std > 0).all()


@pytest.mark.parametrize("masker", [lambda mask, row: row * mask, lambda mask, row: None])
def test_a_masker_without_a_batch_axis_is_told_so(masker):
    with pytest.raises(ValueError, match="leading axis"):
        explain(masker, np.ones((2, 3)))


def test_an_unknown_masker_points_to_the_hook():
    with pytest.raises(TypeError, match="gemfix_games"):
        explain(object(), np.ones((2, 3)))
