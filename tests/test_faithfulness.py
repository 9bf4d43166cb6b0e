"""A result is about the user's model on the user's example, or an error says why it cannot be."""

import time
import warnings
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
import shap
import torch
from lime.discretize import QuartileDiscretizer
from lime.lime_image import LimeImageExplainer
from lime.lime_tabular import LimeTabularExplainer
from lime.lime_text import LimeTextExplainer
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans
from sklearn.ensemble import VotingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    GPT2Config,
    GPT2ForSequenceClassification,
    PreTrainedTokenizerFast,
    pipeline,
)

import gemfix_captum
import gemfix_lime
import gemfix_plugins as gf
import truth
from gemfix_plugins.games.checks import NoisyModelWarning

X = np.random.default_rng(0).normal(size=(1000, 3))
BACK_ENDS = pytest.mark.parametrize("algorithm", ["gemfix", "gbex"])
pytestmark = pytest.mark.filterwarnings("ignore:GBEx", "ignore:.*one input per call")


def through_shap(model, rows, background, algorithm="gemfix"):
    return list(shap.Explainer(model, background, algorithm=algorithm)(rows).result)


def through_masker(model, rows, background, algorithm="gemfix"):
    def masker(mask, x):
        return np.where(mask, x, background[:1])

    return through_shap(model, rows, masker, algorithm)


def through_captum(model, rows, background, algorithm="gemfix"):
    explainer = gemfix_captum.Explainer(lambda x: model(x.numpy()), algorithm)
    return list(explainer.explain(torch.tensor(rows), background=torch.tensor(background)))


def through_lime(model, rows, background, algorithm="gemfix"):
    lime = LimeTabularExplainer(np.vstack([background] * 2), mode="regression")
    explain = gemfix_lime.Explainer(lime, algorithm).explain_instance
    return [explain(row, model, num_samples=600).results[1] for row in rows]


HOSTS = pytest.mark.parametrize(
    "host", [through_shap, through_masker, through_captum, through_lime]
)
BY_BATCH = {
    "scaled by its maximum": lambda x: (x / np.maximum(np.abs(x).max(), 1e-6)).sum(1),
    "centred": lambda x: (x - x.mean(0)) @ np.arange(1.0, 1 + x.shape[1]),
    "ranked": lambda x: x.sum(1) + x[:, 0].argsort().argsort(),
    "shifted": lambda x: x.sum(1) + np.r_[0, x[:-1, 1]],
}


@HOSTS
@BACK_ENDS
@pytest.mark.parametrize("name", BY_BATCH)
@pytest.mark.parametrize("n_background", [1, 5])
def test_the_prediction_is_the_models_own_for_the_example_alone(
    host, algorithm, name, n_background
):
    rng, model = np.random.default_rng(n_background), BY_BATCH[name]
    rows, background = rng.normal(size=(3, 4)), rng.normal(size=(n_background, 4))
    for row, result in zip(rows, host(model, rows, background, algorithm), strict=True):
        assert_allclose(result.prediction, model(row[None])[0], atol=1e-9)


@pytest.mark.parametrize("host", [through_shap, through_masker, through_captum])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [2, 3, 0, 1], [0, 2, 3, 1]])
def test_a_model_that_scales_by_its_batch_gets_each_input_alone(host, order):
    rows = np.array([[1, 1, 1, 1], [1, 1, 0.5, 0.2]])[:, order]
    result = host(BY_BATCH["scaled by its maximum"], rows, np.zeros((1, 4)))[1]
    assert_allclose(result.values, np.array([5 / 6, 5 / 6, 37 / 60, 5 / 12])[order])
    assert "one input per call" in result.context.notes[0]


@pytest.mark.parametrize("host", [through_shap, through_captum])
def test_dependence_that_only_a_later_row_shows_is_found(host):
    def fills_gaps(x):
        return np.where(np.isnan(x), np.nansum(x, 0) / len(x), x).prod(1)

    rows, background = np.array([[1.0, 2, 3], [np.nan, 2, 3]]), X[:5] + 3
    game = truth.tabular_game(lambda x: np.nan_to_num(x).prod(1), rows[1], background)
    assert_allclose(host(fills_gaps, rows, background)[1].values, truth.shapley(game, 3))


GAPPY = np.where((np.arange(40) % 13 == 4)[:, None] & [True, False, False], np.nan, X[:40] ** 3 + 2)


@pytest.mark.parametrize("host", [through_shap, through_captum])
@pytest.mark.parametrize(
    "model",
    [
        lambda x: np.where(np.isnan(x), np.nansum(x, 0) / len(x), x).sum(1),
        lambda x: np.clip(y := np.nan_to_num(x), *np.quantile(y, [0.05, 0.95], axis=0)).sum(1),
    ],
    ids=["gaps", "outliers"],
)
def test_dependence_that_only_some_background_rows_show_is_found(host, model):
    wanted = 2 - np.nan_to_num(GAPPY).mean(0)
    assert_allclose(host(model, np.full((1, 3), 2.0), GAPPY)[0].values, wanted)


def test_noise_that_only_some_background_rows_show_is_found():
    rng = np.random.default_rng(0)
    with pytest.warns(NoisyModelWarning):
        (result,) = through_shap(
            lambda x: np.where(np.isnan(x), rng.normal(size=x.shape), x).sum(1), X[:1], GAPPY
        )
    assert not result.exact and result.std.min() > 0.01


def test_lime_refuses_a_model_that_tells_integers_from_floats():
    lime = LimeTabularExplainer(X, mode="regression", feature_names=list("abc"))
    row = pd.DataFrame({"a": [1], "b": [0.5], "c": [0.5]})
    with pytest.raises(ValueError, match="floats"):
        gemfix_lime.Explainer(lime).explain_instance(row, lambda f: f.a.astype(str) == "1")


@pytest.mark.parametrize("host", [through_shap, through_masker])
@pytest.mark.parametrize("row", [[[2**53 + 1, 0.5]], pd.DataFrame({"a": [2**53 + 1], "b": [0.5]})])
def test_a_whole_number_beside_a_fraction_is_not_rounded(host, row):
    with pytest.raises(ValueError, match="would be rounded"):
        host(lambda x: np.asarray(x)[:, 0] % 2, row, np.zeros((1, 2)))


def test_half_precision_is_found_behind_a_cast():
    found = 0
    for seed in range(20):
        torch.manual_seed(seed)
        net, x = torch.nn.Linear(4, 1).bfloat16(), torch.randn(1, 4)
        explainer = gemfix_captum.GemFix(lambda z, net=net: net(z.bfloat16()).float())
        found += not explainer.explain(x)[0].exact
    assert found >= 12


def test_a_forest_of_256_votes_is_not_taken_for_half_precision():
    (result,) = through_shap(
        lambda x: (x @ [129, 65, 33, 7]) / 256, np.ones((1, 4)), np.zeros((1, 4))
    )
    assert result.exact


def test_a_masker_of_many_rows_cannot_serve_such_a_model():
    explainer = shap.Explainer(
        BY_BATCH["centred"], lambda mask, x: np.where(mask, x, X[:5]), algorithm="gemfix"
    )
    with pytest.raises(ValueError, match="in a batch"):
        explainer(np.ones((1, 3)))


def test_a_masker_that_changes_present_features_is_refused():
    explainer = shap.Explainer(
        lambda x: x.sum(1), lambda mask, x: (x * mask).astype(int)[None], algorithm="gemfix"
    )
    with pytest.raises(ValueError, match="example itself"):
        explainer(np.array([[0.9, 2]]))


@BACK_ENDS
@pytest.mark.parametrize("count", [3, 200])
@pytest.mark.parametrize("rates", [{0: 1, 10: 2, 20: 3}, {10: 2, 20: 3}], ids=["wrong", "fails"])
def test_a_model_that_reads_the_index(algorithm, count, rates):
    def model(frame):
        return (
            frame.a * [rates.get(label, rates[0 if label < 10 else 10]) for label in frame.index]
            + frame.b
        )

    background = pd.DataFrame(X[:count, :2], columns=["a", "b"], index=[10] * count)
    rows = pd.DataFrame({"a": [1.0, 1], "b": [1.0, 1]}, index=[20, 10])
    with pytest.raises((ValueError, KeyError), match="keep_index=True"):
        shap.Explainer(model, background, algorithm=algorithm)(rows)
    e = shap.Explainer(model, background, algorithm=algorithm, keep_index=True)(rows)
    assert_allclose(e.values.sum(1) + e.base_values, [4, 3])
    assert_allclose(e.values, [[3, 1], [2, 1]] * (1 - X[:count, :2].mean(0)), atol=0.02)


@BACK_ENDS
def test_a_label_that_matters_for_a_later_row_alone_is_found(algorithm):
    background = pd.DataFrame(X[:60, :2], columns=["a", "b"])
    rows = background[:2].set_axis([0, 999])
    with pytest.raises(ValueError, match="keep_index=True"):
        through_shap(lambda f: f.a * (1 + (f.index == 999)), rows, background, algorithm)


def test_lime_refuses_a_model_that_reads_the_index():
    lime = LimeTabularExplainer(X, mode="regression", feature_names=list("abc"))
    row = pd.DataFrame([[1.0, 2, 3]], columns=list("abc"), index=[5])
    with pytest.raises(ValueError, match="index"):
        gemfix_lime.Explainer(lime).explain_instance(
            row, lambda f: f.a + (f.index == 5) * len(f) ** 0
        )


@pytest.mark.parametrize("container", [np.array, pd.DataFrame])
def test_a_whole_number_that_floats_would_round_is_refused(container):
    def parity(x):
        return np.asarray(x)[:, 0] % 2

    row = container([[2**53 + 1, 0]])
    with pytest.raises(ValueError, match=f"{2**53 + 1} would be rounded"):
        through_shap(parity, row, container(X[:5, :2]))
    assert_allclose(through_shap(parity, row, container([[0, 0]]))[0].values, [1, 0])
    with pytest.raises(ValueError, match="would be rounded"):
        through_lime(parity, np.asarray(row), X[:5, :2])


@BACK_ENDS
@pytest.mark.parametrize(
    ("model", "row", "background"),
    [
        (lambda x: x[:, 0] + x[:, 1], np.uint8([[200, 100]]), X[:60, :2]),
        (lambda f: f.a.astype(str).str.len(), {"a": [1]}, {"a": [1.5, 2.25]}),
        (lambda f: f.a.astype(str) == "1", {"a": [np.nan]}, {"a": [1, 2]}),
        (
            lambda f: f.t.dt.hour,
            {"t": pd.date_range("2020", periods=1, tz="Asia/Tokyo")},
            {"t": pd.date_range("2020", periods=2, tz="UTC")},
        ),
    ],
    ids=["overflow", "printed", "printed background", "time zone"],
)
def test_a_cast_that_changes_the_answer_is_refused(algorithm, model, row, background):
    with pytest.raises(ValueError, match="another dtype"):
        through_shap(model, row, background, algorithm)


@pytest.mark.parametrize(("cell", "other"), [(None, np.nan), (True, 1)])
def test_objects_that_only_compare_equal_still_differ(cell, other):
    row, background = (pd.DataFrame({"a": [c], "b": [0]}, dtype=object) for c in (cell, other))
    (result,) = through_shap(lambda f: [c is cell for c in f.a], row, background)
    assert result.values.tolist() == [1, 0]


@pytest.mark.parametrize("host", [through_shap, through_masker, through_captum])
def test_dependence_that_only_a_large_batch_shows_is_found(host):
    (result,) = host(lambda x: x.sum(1) + (len(x) > 100), np.ones((1, 8)), np.zeros((1, 8)))
    assert_allclose(result.values, np.ones(8))


@HOSTS
def test_noise_that_a_whole_batch_shares_is_measured(host):
    rng = np.random.default_rng(0)
    with pytest.warns(NoisyModelWarning):
        (result,) = host(lambda x: x[:, 0] + rng.normal(), np.ones((1, 4)), np.zeros((1, 4)))
    assert (result.std > 0.1).all()


@HOSTS
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x: np.ma.masked_less(x.sum(1), 1), "masked cells"),
        (lambda x: np.emath.sqrt(x.sum(1) - 1), "Complex"),
    ],
)
def test_outputs_that_are_no_real_numbers_are_refused(host, model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        host(model, np.ones((1, 3)), np.zeros((1, 3)))


def test_a_masked_table_is_refused():
    with pytest.raises(ValueError, match="masked cells"):
        through_shap(lambda x: x.sum(1), X[:1], np.ma.masked_less(X[:9], 0))


@pytest.mark.parametrize("scale", [1e200, 1e-200])
@pytest.mark.parametrize(("width", "count"), [(3, 1000), (14, 1000), (14, 30), (14, 1)])
def test_the_scale_of_the_outputs_does_not_matter(scale, width, count):
    def model(x):
        return np.tanh(x[:, 0] * x[:, 1]) + x.sum(1)

    background, row = np.random.default_rng(0).normal(size=(count, width)), np.ones((1, width))
    (plain,), (scaled,) = (
        through_shap(lambda x, by=by: by * model(x), row, background) for by in (1, scale)
    )
    assert_allclose(scaled.values / scale, plain.values, atol=0.03)
    assert (scaled.std / scale < 0.05).all()
    assert (scaled.std > 0).any() == (plain.std > 0).any()


@pytest.mark.parametrize(
    "estimator",
    [
        KMeans(3, random_state=0),
        make_pipeline(StandardScaler(), KMeans(3, random_state=0)),
        VotingClassifier([("tree", DecisionTreeClassifier(max_depth=2))]),
    ],
)
def test_labels_are_explained_as_membership(estimator):
    estimator.fit(X, X.argmax(1))
    (result,) = through_shap(estimator, X[:1], X[:20])
    game = truth.tabular_game(lambda x: np.eye(3)[estimator.predict(x)], X[0], X[:20])
    assert_allclose(result.values, truth.shapley(game, 3), atol=1e-12)
    assert result.context.outputs == ("0", "1", "2")


@HOSTS
def test_noise_is_found_beside_a_large_offset(host):
    rng = np.random.default_rng(0)
    with pytest.warns(NoisyModelWarning):
        (result,) = host(
            lambda x: 1e5 + x[:, 0] + rng.normal(size=len(x)), np.ones((1, 4)), np.zeros((1, 4))
        )
    assert not result.exact and not result.interactions
    assert ((result.std > 0.2) & (result.std < 1)).all()


def test_noise_in_a_plain_game_is_no_interaction():
    rng, listed = np.random.default_rng(0), 0
    for _ in range(20):
        with pytest.warns(NoisyModelWarning):
            result = gf.GemFix().explain_game(lambda z: z.sum(1) + 0.1 * rng.normal(size=len(z)), 4)
        assert not result.exact
        listed += len(result.interactions)
    assert listed <= 3


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("finish", [torch.clone, torch.Tensor.float])
def test_rounding_in_half_precision_is_no_interaction(dtype, finish):
    for seed in range(10):
        torch.manual_seed(seed)
        net, x = torch.nn.Linear(4, 1).to(dtype), torch.randn(1, 4).to(dtype)
        (result,) = gemfix_captum.GemFix(lambda z, net=net: finish(net(z))).explain(x)
        exact = (net.weight.double() * x.double()).detach().numpy()[0]
        assert not result.interactions
        assert (np.abs(result.values - exact) <= 3 * result.std).all() and result.std.max() < 0.01


def byte_tokenizer(**options):
    """As GPT-2's, it splits a rare character into its bytes."""
    vocabulary = {char: at for at, char in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}
    inner = Tokenizer(models.BPE(vocabulary, []))
    inner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=inner, **options)


AWKWARD = ["it’s", "a 🙂", "猫", "  a\n\n b\t", "¿a?!", "a▁b", "a\0", "!", " ", ""]


@pytest.mark.parametrize(
    "tokenizer", [None, r"\s+", byte_tokenizer()], ids=["words", "spaces", "bytes"]
)
@BACK_ENDS
def test_text_that_is_not_masked_is_never_altered(tokenizer, algorithm):
    def model(texts):
        return [sum(ord(char) + 1 for char in text) for text in texts]

    e = shap.Explainer(model, shap.maskers.Text(tokenizer), algorithm=algorithm)(AWKWARD)
    assert_allclose([result.prediction for result in e.result], model(AWKWARD))
    lime = gemfix_lime.Explainer(LimeTextExplainer(), algorithm)
    found = [lime.explain_instance(text, model, labels=[0]).results[0] for text in AWKWARD]
    assert_allclose([result.prediction for result in found], model(AWKWARD))


def test_a_character_that_is_split_over_tokens_counts_once():
    masker = shap.maskers.Text(byte_tokenizer())
    e = shap.Explainer(lambda texts: [t.count("猫") for t in texts], masker, algorithm="gemfix")(
        ["a猫"]
    )
    assert e.values[0].tolist() == [0, 1, 0, 0] and "".join(e.data[0]) == "a猫"


@pytest.mark.parametrize(("side", "pad_id"), [("left", 0), ("right", None)])
def test_a_pipeline_that_batches_badly_gives_what_single_texts_give(side, pad_id):
    torch.manual_seed(0)
    config = GPT2Config(vocab_size=256, n_embd=8, n_layer=1, n_head=1, initializer_range=0.5)
    config.pad_token_id, tokenizer = pad_id, byte_tokenizer(pad_token="!", padding_side=side)
    model = GPT2ForSequenceClassification(config).eval()
    explainer = shap.Explainer(
        pipeline("text-classification", model, tokenizer=tokenizer), algorithm="gemfix"
    )
    assert_allclose(explainer(["good"]).values, explainer(["good"], batch_size=1).values, atol=1e-6)


def test_threads_take_turns_with_a_model_that_keeps_its_target():
    class KeepsTarget:
        def __call__(self, texts, targets):
            self.target = targets[0]
            time.sleep(0.001)
            return [text.count(self.target) for text in texts]

    masker = shap.maskers.OutputComposite(shap.maskers.Text(), None)
    explain = partial(
        shap.Explainer(KeepsTarget(), masker, algorithm="gemfix"), ["a b c"] * 6, list("abcabc")
    )
    with joblib.parallel_config(backend="threading"):
        assert_allclose(explain(n_jobs=2).values, np.tile(np.eye(3), (2, 1)), atol=1e-12)


@pytest.mark.parametrize("options", [{}, {"top_labels": 1}])
def test_one_column_for_two_classes_is_the_second(options):
    lime = LimeTabularExplainer(X, class_names=["no", "yes"])
    exp = gemfix_lime.Explainer(lime).explain_instance(
        np.ones(3), lambda x: 0.2 + 0.6 * (x[:, :1] > 0), **options
    )
    assert exp.available_labels() == [1] and exp.results[1].context.outputs == ("yes",)
    assert_allclose(exp.predict_proba, [0.2, 0.8])
    assert_allclose(exp.results[1].prediction, 0.8)
    with pytest.raises(ValueError, match="no probability"):
        gemfix_lime.Explainer(lime).explain_instance(np.ones(3), lambda x: x[:, :1], **options)


@BACK_ENDS
def test_a_discretizer_with_draws_of_its_own(algorithm):
    class Tenfold(QuartileDiscretizer):
        def get_undiscretize_values(self, feature, values):
            return 10.0 * values + self.random_state.random(len(values))

    lime = LimeTabularExplainer(X, mode="regression", discretizer=Tenfold(X, [], list("abc")))
    exp = gemfix_lime.Explainer(lime, algorithm).explain_instance(np.ones(3), lambda x: x.sum(1))
    assert_allclose(exp.results[1].values, 1 - 15.5, rtol=0.01)


@pytest.mark.parametrize(
    "kind", [partial(LimeTabularExplainer, X), LimeTextExplainer, LimeImageExplainer]
)
@pytest.mark.parametrize(
    "setting", [{"kernel_width": 3}, {"feature_selection": "none"}, {"kernel": lambda d, **_: d}]
)
def test_limes_settings_without_effect_are_named(kind, setting):
    with pytest.warns(UserWarning, match=f"{next(iter(setting))} has no effect"):
        gemfix_lime.Explainer(kind(**setting))
    with warnings.catch_warnings(action="error"):
        gemfix_lime.Explainer(kind())


NODES = torch.tensor([[1.0, 2], [3, 4], [5, 6]]).double()
EDGES = torch.tensor([[1.0, 1, 0], [1, 1, 1], [0, 1, 1]]).double()


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: (EDGES @ x).prod(1).sum()[None],
        lambda x: (EDGES @ x).prod(1),
        lambda x: (x + x.mean(0)).prod(1),
    ],
    ids=["one output", "fails on one node", "changes with the other nodes"],
)
def test_the_nodes_of_a_graph_are_explained_together(forward):
    mask = torch.arange(6).reshape(3, 2)
    exact = truth.shapley(lambda z: [forward(NODES * torch.tensor(c)[mask]).numpy() for c in z], 6)
    wanted = np.broadcast_to(exact.T, (3, 6))[np.arange(3)[:, None], mask]
    assert_allclose(gemfix_captum.GemFix(forward).attribute(NODES, feature_mask=mask), wanted)


def test_a_last_row_past_the_limit_is_refused_before_any_work():
    rows = np.vstack([np.eye(2, 5000), np.ones(5000)])
    for host in (through_shap, through_masker):
        with pytest.raises(ValueError, match="at most 4,096 features"):
            host(lambda x: pytest.fail("called"), rows, np.zeros((1, 5000)))
