"""In every host, a checkpoint keeps an unfinished row, and serves a larger budget."""

from functools import partial

import numpy as np
import pytest
import shap
import torch
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from numpy.testing import assert_allclose

import gemfix_captum
import gemfix_lime
import gemfix_plugins as gf
import truth
from gemfix_plugins import progress
from gemfix_plugins.runs import CheckpointError
from watched import D, Metered, smooth, table

ROWS, TEXT = table(3, 2), "one two three four five six seven eight nine ten eleven twelve"
IMAGE, SEGMENTS = table(3, 4).reshape(3, 4, 3), np.arange(D).reshape(3, 4)


def of_words(texts):
    present = np.array([[word in text.split() for word in TEXT.split()] for text in texts])
    return smooth(present)[:, None] * [1, -1]


def of_images(images):
    return smooth(images.sum(-1).reshape(-1, D))[:, None] * [1, -1]


def in_shap(masker, rows, model, budget, **options):
    explainer = shap.Explainer(model, masker, algorithm="gemfix")
    return explainer(rows, max_evals=budget, batch_size=4, **options)[0].result


def in_captum(removal, model, budget, **options):
    explainer = gemfix_captum.GemFix(lambda x: torch.as_tensor(model(x)))
    options |= removal | {"n_samples": budget, "perturbations_per_eval": 100 if removal else 4}
    return explainer.explain(torch.tensor(ROWS[:1]), **options)[0]


def in_lime(explainer, data, per_evaluation, settings, model, budget, **options):
    options |= settings | {"num_samples": budget * per_evaluation}
    found = gemfix_lime.Explainer(explainer).explain_instance(data, model, **options)
    return found.results[1]


LIME_TABLE = LimeTabularExplainer(table(200, 1), "regression")
LIME_IMAGE = {"segmentation_fn": lambda _: SEGMENTS, "hide_color": 0, "batch_size": 4}
# Each with its model, and the model rows in one evaluation.
HOSTS = {
    "shap, one row": (partial(in_shap, table(1, 1), ROWS[:1]), smooth, 1),
    "shap, few rows": (partial(in_shap, table(5, 1), ROWS[:1]), smooth, 5),
    "shap, strata": (partial(in_shap, table(20, 1), ROWS[:1]), smooth, 20),
    "shap, sampled": (partial(in_shap, table(150, 1), ROWS[:1]), smooth, 100),
    "shap, conditional": (partial(in_shap, gf.Conditional(table(60, 1)), ROWS[:1]), smooth, 60),
    "shap, text": (partial(in_shap, shap.maskers.Text(r"\W"), [TEXT]), of_words, 1),
    "captum": (partial(in_captum, {}), smooth, 1),
    "captum, sampled": (partial(in_captum, {"background": table(150, 1)}), smooth, 100),
    "lime, text": (partial(in_lime, LimeTextExplainer(), TEXT, 1, {}), of_words, 1),
    "lime, image": (partial(in_lime, LimeImageExplainer(), IMAGE, 1, LIME_IMAGE), of_images, 1),
    "lime, table": (partial(in_lime, LIME_TABLE, ROWS[0], 80, {}), smooth, 20),
}


@pytest.mark.parametrize("host", HOSTS)
def test_nothing_but_checks_is_paid_for_twice(tmp_path, host):
    explain, function, per_evaluation = HOSTS[host]
    model, whole, broken = Metered(function), tmp_path / "whole", tmp_path / "broken"
    expected = explain(model, 64, checkpoint=whole)
    cost = model.spent()
    assert_allclose(explain(function, 64).values, expected.values, atol=1e-9, rtol=0)

    # Asking for what is known costs the checks alone.
    explain(model, 64, checkpoint=whole)
    checks = model.spent()
    # One row's probes cost as much, and lime's rows are each checked twice.
    assert checks <= cost // (2 if host in ("shap, one row", "lime, table") else 3)

    model.fails_at = cost - 10 * per_evaluation
    with pytest.raises(ConnectionError):
        explain(model, 64, checkpoint=broken)
    resumed = explain(model, 64, checkpoint=broken)
    assert model.spent() <= cost + checks
    assert_allclose(resumed.values, expected.values, atol=1e-9, rtol=0)
    assert_allclose(resumed.std, expected.std, atol=1e-9, rtol=0)
    assert resumed.context == expected.context

    larger = explain(model, 128, checkpoint=broken)
    further = larger.evaluations - expected.evaluations
    assert further >= 64 and model.spent() <= further * per_evaluation + checks
    with pytest.raises(CheckpointError, match="model's answers"):
        explain(lambda x: function(x) + 1, 160, checkpoint=broken)


def test_one_off_work_is_kept_batch_by_batch(tmp_path):
    explain = partial(in_shap, table(300, 1), ROWS[:1])
    expected = explain(model := Metered(smooth), 16)
    cost = model.spent()
    model.fails_at = cost // 2
    with pytest.raises(ConnectionError):
        explain(model, 16, checkpoint=tmp_path)
    assert_allclose(explain(model, 16, checkpoint=tmp_path).values, expected.values, atol=1e-9)
    assert model.spent() < 1.15 * cost  # the checks come on top; starting again would be 1.5


@pytest.mark.parametrize("backend", [gf.GemFix(), gf.GemFix(tolerance=1e-6)])
def test_strata_that_grew_are_as_good_as_fresh_ones(tmp_path, backend):
    background = table(20, 1)
    background[:6, :5] = ROWS[0, :5]  # these strata are enumerated at the larger budget alone
    exact = np.array([truth.shapley(truth.tabular_game(smooth, x, background), D) for x in ROWS])
    model = Metered(smooth)
    shap.Explainer(model, background, algorithm="gemfix")(ROWS, max_evals=64, checkpoint=tmp_path)
    explainer, paid = shap.Explainer(model, background, algorithm=backend), model.spent()
    grown = explainer(ROWS, max_evals=256, checkpoint=tmp_path)
    paid += model.spent()
    fresh = explainer(ROWS, max_evals=256)
    assert paid < 1.05 * model.spent()
    errors = [truth.relative_error(found.values, exact) for found in (grown, fresh)]
    assert errors[0] < 1.5 * errors[1]
    assert (np.abs(grown.values - exact) < 4 * grown.error_std).mean() > 0.9


def test_further_texts_cost_only_their_own(tmp_path):
    model, masker = Metered(of_words), shap.maskers.Text(r"\W")
    in_shap(masker, [TEXT], model, 32, checkpoint=tmp_path)
    cost = model.spent()
    in_shap(masker, [TEXT + " thirteen", TEXT], model, 32, checkpoint=tmp_path)
    assert model.spent() <= cost + 32 // 2


class FromRows(gf.Imputer):
    def __init__(self, count, weights=None):
        self.n_draws, self.weights = count, weights

    def impute(self, example, coalitions, draws):
        return np.where(coalitions, example, table(8, 1)[draws])


@pytest.mark.parametrize("other", [FromRows(4), FromRows(2, np.array([1.0, 9.0]))])
def test_a_mean_over_other_draws_is_another_game(tmp_path, other):
    def values(imputer, **options):
        explainer = gemfix_lime.Explainer(LIME_TABLE, gf.GemFix(budget=32), imputer=imputer)
        return explainer.explain_instance(ROWS[0], smooth, **options).results[1].values

    values(FromRows(2), checkpoint=tmp_path)
    assert_allclose(values(other, checkpoint=tmp_path), values(other), atol=1e-9)


def test_results_under_other_class_names_are_not_served(tmp_path):
    def explain(*names):
        lime = LimeTextExplainer(class_names=names)
        return in_lime(lime, TEXT, 1, {}, of_words, 16, checkpoint=tmp_path)

    assert explain("no", "yes").context.outputs == ("yes",)
    with pytest.raises(CheckpointError, match="class_names"):
        explain("yes", "no")
    other = LimeTextExplainer(class_names=["yes", "no"])
    assert in_lime(other, TEXT[4:], 1, {}, of_words, 16, checkpoint=tmp_path).evaluations == 16


def test_answers_from_unsafe_batches_are_not_kept(tmp_path):
    def model(x):
        return smooth(x) + (8 < len(x) < 32)  # no batch of probes has such a size

    explainer = shap.Explainer(metered := Metered(model), table(1, 1), algorithm="gemfix")
    explainer(ROWS[:1], max_evals=64, checkpoint=tmp_path)
    metered.spent()
    found = explainer(ROWS[:1], max_evals=96, checkpoint=tmp_path)[0].result
    first = metered.spent()
    explainer(ROWS[:1], max_evals=80, checkpoint=tmp_path)
    assert (
        first - metered.spent() == 32 - (96 - 64) // 4
        and "one input per call" in found.context.notes[0]
    )
    played = truth.tabular_game(smooth, ROWS[0], table(1, 1))
    assert_allclose(found.samples.values, played(found.samples.coalitions))


def test_the_loss_is_resumed(tmp_path, monkeypatch, capsys):
    X, model = table(100, 3), Metered(smooth)
    explain = partial(gf.GemFix(budget=32).explain_loss, X=X, y=X[:, 0], background=X[:20])
    expected = explain(model)
    model.fails_at = 0.8 * (cost := model.spent())
    with pytest.raises(ConnectionError):
        explain(model, checkpoint=tmp_path)
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    assert_allclose(explain(model, checkpoint=tmp_path, progress=True).values, expected.values)
    assert model.spent() < 1.01 * cost + 26 * 20 and "evaluations" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("n_rows", "B"), [(60, table(20, 4)), (60, table(150, 4)), (3, gf.Conditional(table(100, 4)))]
)
def test_the_loss_goes_on_to_a_larger_budget(tmp_path, n_rows, B):
    X, model = table(n_rows, 3), Metered(smooth)

    def explain(budget, **options):
        return gf.GemFix(budget=budget).explain_loss(model, X, X[:, 0], background=B, **options)

    explain(32, checkpoint=tmp_path)
    grown, paid = explain(64, checkpoint=tmp_path), model.spent()
    fresh = explain(64)
    checked = grown.context.setup_rows - fresh.context.setup_rows
    assert paid - checked < 1.05 * model.spent() and grown.evaluations == 64
    assert (np.abs(grown.values - fresh.values) < fresh.std).all()
    assert_allclose(explain(64, checkpoint=tmp_path).values, grown.values)
    assert model.spent() < 0.03 * paid + checked


def test_the_loss_of_a_model_that_reads_a_copy_of_a_column_is_refused(tmp_path):
    X = table(40, 3)[:, [0, 0, 1]]
    explain = partial(gf.GemFix().explain_loss, X=X, y=X[:, 0], checkpoint=tmp_path)
    explain(lambda x: x[:, 0] + x[:, 2])
    with pytest.raises(CheckpointError, match="model's answers"):
        explain(lambda x: x[:, 1] + x[:, 2])


@pytest.mark.parametrize("host", ["shap, strata", "shap, text", "lime, text"])
def test_a_single_slow_row_shows_its_evaluations(host, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    explain, model, _ = HOSTS[host]
    explain(model, 32)
    assert "32/32" in capsys.readouterr().err
