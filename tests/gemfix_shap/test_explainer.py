import io
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import shap
from joblib import Parallel, delayed
from numpy.testing import assert_allclose, assert_array_equal

import gemfix_plugins as gf
import truth

TABLE = np.random.default_rng(0).normal(size=(9, 4))
BACKGROUND, ROWS = TABLE[:4], TABLE[4:]
NAMES = ["low", "mid", "high"]


def model(x):
    a, b, c, d = np.asarray(x).T
    return np.c_[a * b + c, np.sin(c * d), d - a * b * c]


def average(mask, row):
    return np.where(mask, row, BACKGROUND)


EXACT = np.array([truth.shapley(truth.tabular_game(model, row, BACKGROUND), 4) for row in ROWS])


@pytest.fixture(params=[BACKGROUND, average], ids=["background", "function"])
def masker(request):
    return request.param


@pytest.fixture
def explainer(masker):
    return shap.Explainer(model, masker, algorithm="gemfix", output_names=NAMES)


def test_values_and_base_values_equal_enumeration(explainer):
    e = explainer(ROWS.tolist())
    assert_allclose(e.values, EXACT, atol=1e-9)
    assert_allclose(e.base_values, np.tile(model(BACKGROUND).mean(0), (5, 1)))
    assert_array_equal(e.data, ROWS)
    assert e.output_names == NAMES
    assert e.feature_names == [f"Feature {j}" for j in range(4)]


@pytest.mark.parametrize(
    ("outputs", "kept"),
    [(2, 2), (-1, 2), ("mid", 1), ([1], 1), ([2, "low"], [2, 0]), (np.array([0, 1]), [0, 1])],
)
def test_outputs_are_chosen_by_position_or_name(explainer, outputs, kept):
    e = explainer(ROWS, outputs=outputs)
    assert_allclose(e.values, EXACT[..., kept], atol=1e-9)
    assert_array_equal(e.output_names, np.array(NAMES)[kept])
    assert e[0].result.context.outputs == tuple(np.ravel(e.output_names))


@pytest.mark.parametrize("count", [1, 2])
def test_a_rule_chooses_each_rows_own_outputs(explainer, count):
    ranked = np.argsort(-model(ROWS))[:, :count].squeeze()
    assert len(np.unique(ranked, axis=0)) > 1
    e = explainer(ROWS, outputs=shap.Explanation.argsort.flip[:count])
    assert_array_equal(e.output_names, np.array(NAMES)[ranked])
    for at, kept in enumerate(ranked):
        assert_allclose(e[at].values, EXACT[at][:, kept], atol=1e-9)
        assert_allclose(e[at].result.values, e[at].values)


def test_unnamed_outputs_keep_their_positions(masker):
    e = shap.Explainer(model, masker, algorithm="gemfix")(ROWS, outputs=[2, 0])
    assert e.output_names == ["output 2", "output 0"]


def test_feature_names_are_the_keys_of_interactions(masker):
    e = shap.Explainer(model, masker, algorithm="gemfix", feature_names=list("abcd"))(ROWS)
    assert e.feature_names == list("abcd")
    assert list(e[0, :, 0].interactions) == [("a", "b")]


def test_a_plain_python_link_applies_to_the_mean(masker):
    game = truth.tabular_game(model, ROWS[0], BACKGROUND)
    e = shap.Explainer(model, masker, link=math.atan, algorithm="gemfix")(ROWS[0])
    assert_allclose(e.values, truth.shapley(lambda masks: np.arctan(game(masks)), 4), atol=1e-9)


def test_main_effects_are_measured_and_counted(explainer):
    game = truth.tabular_game(model, ROWS[1], BACKGROUND)
    e = explainer(ROWS, main_effects=True)[1]
    assert_allclose(e.main_effects, game(np.eye(4, dtype=bool)) - e.base_values, atol=1e-9)
    assert e.result.confirmations == 5
    assert explainer(ROWS).main_effects is None


def test_error_bounds_are_95_percent_intervals(explainer):
    e = explainer(ROWS, max_evals=8, error_bounds=True)
    assert e.error_std.max() > 0
    assert_allclose(e.upper_bounds - e.values, 1.96 * e.error_std, rtol=1e-3, atol=1e-12)
    assert_allclose(e.values - e.lower_bounds, 1.96 * e.error_std, rtol=1e-3, atol=1e-12)


class Recorder(gf.Backend):
    """A back end that knows only values, and reports its settings through them."""

    confirm = False

    def solve(self, game):
        game(np.ones((1, game.n_players), bool))
        values = np.array([[self.budget or 0], [self.seed], [self.confirm], [0]])
        return game.result(values=values, base_value=np.zeros(1), evaluations=1)


def test_a_back_ends_settings_hold_unless_overridden(masker):
    def settings(built, called):
        backend = Recorder().using(budget=10, seed=5)
        e = shap.Explainer(
            np.vectorize(sum, signature="(d)->()"), masker, algorithm=backend, **built
        )
        explanation = e(ROWS[0], error_bounds=True, **called)
        assert explanation.error_std is None
        assert (backend.budget, backend.seed, backend.confirm) == (10, 5, False)
        return explanation.values[:3].tolist()

    assert settings({}, {"max_evals": "auto"}) == [10, 5, 0]
    assert settings({"seed": 0, "confirm": True}, {"max_evals": 12}) == [12, 0, 1]
    assert settings({}, {"confirm": True}) == [10, 5, 1]
    assert settings({"confirm": True}, {"confirm": False}) == [10, 5, 0]


def test_the_legacy_interface(explainer):
    assert_allclose(explainer.shap_values(ROWS), EXACT, atol=1e-9)
    assert_allclose(explainer.expected_value, model(BACKGROUND).mean(0))
    assert_array_equal(
        explainer.shap_values(ROWS[0], nsamples=8), explainer(ROWS[0], max_evals=8).values
    )
    assert_allclose(explainer.expected_value, model(BACKGROUND).mean(0))


def test_saving_keeps_every_setting(masker):
    saved = shap.Explainer(
        lambda x: 1 / (1 + np.exp(-model(x))),
        masker,
        link=shap.links.logit,
        algorithm=gf.GemFix(budget=6),
        seed=3,
        output_names=NAMES,
        feature_names=list("abcd"),
        groups={"ad": ["a", "d"]},
    )
    stream = io.BytesIO()
    saved.save(stream)
    stream.seek(0)
    before, after = saved(ROWS), shap.Explainer.load(stream)(ROWS)
    assert_array_equal(after.values, before.values)
    assert (after.feature_names, after.output_names) == (["ad", "b", "c"], NAMES)
    assert after[0].result.context.scale == "log-odds"


def test_a_saved_background_stays_whole_and_keeps_its_dtypes():
    frame = pd.DataFrame({"n": np.arange(300), "kind": pd.Categorical(["u", "v", "v"] * 100)})
    saved = shap.Explainer(lambda x: x.n * x.kind.cat.codes, frame, algorithm="gemfix", n_jobs=1)
    stream = io.BytesIO()
    saved.save(stream)
    stream.seek(0)
    loaded = shap.Explainer.load(stream)
    assert_array_equal(loaded(frame[:2]).values, saved(frame[:2]).values)
    assert (loaded.n_jobs, loaded.masker.data.shape) == (1, (300, 2))


def test_interactions_may_be_asked_for_as_from_exact():
    explainer = shap.Explainer(lambda x: x.prod(1) + x[:, 0], np.zeros((1, 2)), algorithm="gemfix")
    found = explainer(np.array([[2.0, 3.0]]), interactions=True)
    np.testing.assert_allclose(found.values, [[[2, 3], [3, 0]]], atol=1e-9)


def test_workers_give_the_same_answer():
    explainer = shap.Explainer(lambda x: np.tanh(x).prod(1), BACKGROUND, algorithm="gemfix")
    here = explainer(ROWS, max_evals=10)
    assert_array_equal(explainer(ROWS, max_evals=10, n_jobs=2).values, here.values)
    (there,) = Parallel(2)([delayed(explainer)(ROWS, max_evals=10)])
    assert_array_equal(there.values, here.values)
    assert there[0].interactions == here[0].interactions


def test_a_used_explainer_pickles():
    explainer = shap.Explainer(np.tanh, BACKGROUND, link=math.atan, algorithm="gemfix")
    values = explainer(ROWS).values
    assert_array_equal(pickle.loads(pickle.dumps(explainer))(ROWS).values, values)


def test_gbex_is_fitted_once_per_explainer():
    sizes = []

    def counted(frame):
        sizes.append(len(frame))
        return frame.a * frame.b + 2 * frame.c

    table = pd.DataFrame(np.random.default_rng(0).integers(0, 3, (600, 3)), columns=list("abc"))
    explainer = shap.Explainer(counted, table, algorithm="gbex")
    e = explainer(table[:50])
    assert_allclose(e[:, "c"].values, 2 * (table.c[:50] - table.c.mean()), atol=0.05)
    assert e.interactions["term"][0] == ("a", "b")
    sizes.clear()
    explainer(table[50:57])
    assert sum(sizes) < 1200  # the rows and the checks, where a fit takes over 3,600


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"outputs": 3}, IndexError, "No output 3"),
        ({"outputs": "top"}, IndexError, "'low', 'mid', 'high'"),
        ({"outputs": []}, ValueError, "selects nothing"),
        ({"max_evals": 1}, ValueError, "at least 2"),
        ({"batch_size": 0}, ValueError, "batch_size"),
    ],
)
def test_bad_arguments_are_named(explainer, arguments, error, message):
    with pytest.raises(error, match=message):
        explainer(ROWS, **arguments)


@pytest.mark.parametrize("nothing", [[], ROWS[:0], pd.DataFrame(ROWS[:0])])
def test_no_rows_is_an_error(explainer, nothing):
    with pytest.raises(ValueError, match="nothing to explain"):
        explainer(nothing)


def test_bad_settings_are_named(masker):
    with pytest.raises(TypeError, match="background"):
        shap.Explainer(model, algorithm="gemfix")
    with pytest.raises(TypeError, match="link"):
        shap.Explainer(model, masker, link="probit", algorithm="gemfix")
    with pytest.raises(TypeError, match="segments= for an image"):
        shap.Explainer(model, masker, segments=4, algorithm="gemfix")
    with pytest.raises(ValueError, match="2 output names"):
        shap.Explainer(model, masker, algorithm="gemfix", output_names=NAMES[:2])(ROWS)
    with pytest.raises(ValueError, match="3 feature names"):
        shap.Explainer(model, masker, algorithm="gemfix", feature_names=NAMES)(ROWS)


@pytest.mark.parametrize(
    "outputs", [[2, 0], shap.Explanation.argsort.flip[:2]], ids=["list", "rule"]
)
def test_call_arguments_in_the_constructor_are_defaults_that_are_saved(outputs):
    defaults = {"max_evals": 12, "outputs": outputs, "error_bounds": True, "main_effects": True}
    built = shap.Explainer(model, BACKGROUND, algorithm="gemfix", silent=True, **defaults)
    stream = io.BytesIO()
    built.save(stream)
    stream.seek(0)
    for explainer in (built, shap.Explainer.load(stream)):
        e = explainer(ROWS[0])
        assert (e.shape, e[..., 0].result.evaluations) == ((4, 2), 12)
        assert e.lower_bounds.shape == e.main_effects.shape == (4, 2)
        e = explainer(ROWS[0], max_evals=16, outputs=[0, 1], error_bounds=False)
        assert_allclose(e.values, EXACT[0, :, :2], atol=1e-12)
        assert e.lower_bounds is None


def test_a_result_is_named_after_its_back_end():
    class Even(gf.Backend):
        def solve(self, game):
            empty, full = game(np.array([[False] * 4, [True] * 4]))
            return game.result(values=[(full - empty) / 4] * 4, base_value=empty, evaluations=2)

    assert Even().explain_game(lambda z: z.sum(1), 4).algorithm == "Even"
    with pytest.raises(ValueError, match="The back end 'Even' gives no"):
        _ = shap.Explainer(model, BACKGROUND, algorithm=Even())(ROWS)[0, :, 0].interactions
