"""An imputer from an installed package gets every option of every host."""

import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import shap
import torch
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import gemfix_captum
import gemfix_lime
import gemfix_plugins as gf
import truth
from gemfix_plugins import registry

ROW = np.array([1.0, -2, 3, 0.5])


@pytest.fixture
def shrink(stranger, monkeypatch):
    monkeypatch.syspath_prepend(stranger)
    registry.plugin_manager.cache_clear()
    yield __import__("shrink_plugin").Shrink()
    del sys.modules["shrink_plugin"]
    registry.plugin_manager.cache_clear()


def classes(x):
    x = np.asarray(x)
    second = expit(x[:, 0] * x[:, 1] + x[:, 2] - x[:, 3])
    return np.c_[1 - second, second]


def halved(players, link=lambda p: p):
    """The exact values for the second class, with each column's player."""
    game = truth.tabular_game(classes, ROW, ROW[None] / 2)
    return truth.shapley(lambda z: link(game(z[:, players])[:, 1]), max(players) + 1)


def test_shap_applies_its_options_and_keeps_the_frame(shrink):
    frame, sizes = pd.DataFrame([ROW], columns=list("abcd"), index=[7]), []

    def model(given):
        assert list(given) == list("abcd") and (given.index == 7).all()
        sizes.append(len(given))
        return classes(given)

    explainer = shap.Explainer(
        model,
        shrink,
        algorithm="gemfix",
        link=shap.links.logit,
        groups={"ac": ["a", "c"]},
        output_names=["no", "yes"],
        keep_index=True,
    )
    e = explainer(frame, outputs="yes", batch_size=3, main_effects=True, error_bounds=True)
    assert_allclose(e.values[0], halved([0, 1, 0, 2], logit))
    assert e.feature_names == ["ac", "b", "d"] and list(e[0].interactions) == [("ac", "b")]
    context = e[0].result.context
    assert (context.outputs, context.scale) == (("yes",), "log-odds") and max(sizes) == 3
    assert "Shrink" in context.background


def test_shap_takes_names_a_rule_workers_and_a_checkpoint(shrink, tmp_path):
    explainer = shap.Explainer(classes, shrink, algorithm="gemfix", feature_names=list("wxyz"))
    options = {"outputs": shap.Explanation.argsort.flip[:1], "checkpoint": tmp_path}
    with joblib.parallel_config(backend="threading"):
        e = explainer(np.array([ROW, ROW]), n_jobs=2, **options)
    assert_allclose(e.values, [halved([0, 1, 2, 3])] * 2)
    assert e.feature_names == list("wxyz")


def test_shap_divides_an_image_into_regions(shrink):
    image = np.arange(16.0).reshape(4, 4, 1)
    e = shap.Explainer(lambda x: x.sum((1, 2, 3)), shrink, algorithm="gemfix", segments=4)(
        image[None]
    )
    assert_allclose(e[0].result.values, image.reshape(2, 2, 2, 2).sum((1, 3)).ravel() / 2)


@pytest.mark.parametrize("name", ["background", "baselines"])
def test_captum_applies_its_options(shrink, name):
    sizes = []

    def forward(first, second, factor):
        assert first.dtype == torch.float64 and second.shape[1:] == (1, 2)
        sizes.append(len(first))
        return factor * torch.tensor(classes(torch.cat([first, second[:, 0]], 1)))

    x = torch.tensor(ROW[None])
    (result,) = gemfix_captum.GemFix(forward).explain(
        (x[:, :2], x[:, None, 2:]),
        target=1,
        additional_forward_args=2,
        feature_mask=(torch.tensor([[0, 1]]), torch.tensor([[[0, 2]]])),
        feature_names=["ac", "b", "d"],
        perturbations_per_eval=3,
        **{name: shrink},
    )
    assert_allclose(result.values, 2 * halved([0, 1, 0, 2]))
    assert result.names == ("ac", "b", "d") and max(sizes) == 3


def test_lime_takes_it_through_the_hook(shrink):
    lime = LimeTabularExplainer(np.eye(4), feature_names=list("abcd"), class_names=["no", "yes"])
    lime.shrinks = True
    row = pd.Series(ROW, list("abcd"))[::-1]
    exp = gemfix_lime.Explainer(lime).explain_instance(row, classes, labels=["yes"], num_features=2)
    assert_allclose(exp.results[1].values, halved([0, 1, 2, 3]))
    assert exp.results[1].names == tuple("abcd") and len(exp.as_list()) == 2


def test_lime_takes_it_as_an_argument(shrink):
    explainer = gemfix_lime.Explainer(LimeTabularExplainer(np.eye(4)), imputer=shrink)
    assert_allclose(
        explainer.explain_instance(ROW, classes).results[1].values, halved([0, 1, 2, 3])
    )


def test_lime_gives_it_an_image_and_each_pixels_presence(shrink):
    lime, image = LimeImageExplainer(), np.ones((2, 3, 3))
    lime.shrinks = True
    exp = gemfix_lime.Explainer(lime).explain_instance(
        image, lambda x: x.sum((1, 2, 3)), segmentation_fn=lambda _: [[0, 0, 1], [0, 0, 1]]
    )
    assert_allclose(exp.results[0].values, [6, 3])


def test_draws_are_averaged_in_strata():
    background, row = np.random.default_rng(0).normal(size=(20, 12)), np.ones(12)
    seen = set()

    class Rows(gf.Imputer):
        n_draws = len(background)

        def impute(self, example, coalitions, draws):
            seen.update(map(bytes, coalitions))
            return np.where(coalitions, example, background[draws])

    def model(x):
        return np.tanh(x[:, :6].sum(1) / 2) + x[:, 6:].sum(1) + x[:, 7] * x[:, 8]

    result = shap.Explainer(model, Rows(), algorithm="gemfix")(row, max_evals=256).result
    exact = truth.shapley(truth.tabular_game(model, row, background), 12)
    assert truth.relative_error(result.values, exact) < 0.02
    assert len(seen) > 4 * 256  # draws that shared their coalitions would see about 256


def test_an_imputer_that_changes_present_features_is_refused():
    class Careless(gf.Imputer):
        def impute(self, example, coalitions, draws):
            return np.where(coalitions, example.round(), 0)

    with pytest.raises(ValueError, match=r"example itself.*Leave present features"):
        shap.Explainer(lambda x: x.sum(1), Careless(), algorithm="gemfix")(ROW)
