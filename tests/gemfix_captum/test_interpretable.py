"""Text inputs with any forward function."""

import random
import threading
from itertools import product

import numpy as np
import pytest

torch = pytest.importorskip("torch")
attr = pytest.importorskip("captum.attr")
pytest.importorskip("transformers")

import gemfix_plugins as gf  # noqa: E402
from gemfix_captum import GBEx, GemFix  # noqa: E402
from language_models import tokenizer  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::gemfix_plugins.games.checks.NoisyModelWarning")


def praise(texts):
    return [text.count("good") * (-1 if "not" in text else 2) + len(text) / 8 for text in texts]


def enumerated(function, prompt):
    """By Captum's own sum over orderings."""

    def forward(present):
        return torch.tensor(function([prompt.to_model_input(row[None]) for row in present]))

    return attr.ShapleyValues(forward).attribute(prompt.to_tensor().float())


def test_a_template_has_its_values_as_names_and_their_interactions():
    prompt = attr.TextTemplateInput("it is {} {}{}", ["not", "good", "!\n"], ["", "bad", "!\n"])
    (result,) = GemFix(praise).explain(prompt)
    assert result.names == ("not", "good", "!")
    assert result.exact and result.evaluations == 4  # the third is its own baseline
    np.testing.assert_allclose(result.values, enumerated(praise, prompt)[0], atol=1e-6)
    assert dict(result.interactions) == {("not", "good"): pytest.approx(-3)}


def test_groups_are_players_and_attribute_spreads_them():
    values = {"a": "not", "b": "so", "c": "good"}
    prompt = attr.TextTemplateInput("{a} {b} {c}", values, mask={"a": 9, "b": 9, "c": 2})
    expected = enumerated(praise, prompt)
    (result,) = GemFix(praise).explain(prompt)
    assert result.names[prompt.formatted_mask[0]] == "a + b"
    np.testing.assert_allclose(GemFix(praise).attribute(prompt), prompt.format_attr(expected))
    np.testing.assert_allclose(GemFix(praise).attribute(prompt, return_input_shape=False), expected)


def test_tokens_reach_the_function_as_ids_with_its_target_and_arguments():
    def forward(ids, scale):
        return torch.stack([ids.sum(1), (ids[:, 1] * ids[:, 3]) * scale[:, 0]], dim=1).float()

    prompt = attr.TextTokenInput("ab cb", tokenizer(), baselines="?", skip_tokens=[" "])
    options = {"target": 1, "additional_forward_args": torch.tensor([[2]])}
    (result,) = GemFix(forward).explain(prompt, **options)
    assert result.names == ("a", "b [1]", "c", "b [3]")
    np.testing.assert_allclose(result.values, [0, 18, 20, 0], atol=1e-9)  # 2·4·5 less 2·1·1
    both = GemFix(forward).attribute(prompt, additional_forward_args=torch.tensor([[2]]))
    np.testing.assert_allclose(both, [[[2, 3, 4, 3], [0, 18, 20, 0]]], atol=1e-6)


def test_a_function_of_one_text_gets_concurrent_calls():
    meeting, prompt = threading.Barrier(2, timeout=30), attr.TextTemplateInput("{}" * 5, [*"abcde"])

    def client(text: str):
        if text in ("abc", "abd", "abe", "cde"):  # no probe has these, and each waits for another
            meeting.wait()
        return len(text) ** 2

    np.testing.assert_allclose(GemFix(client).attribute(prompt, n_jobs=8), [[5] * 5], atol=1e-6)


def test_gbex_takes_a_template():
    prompt = attr.TextTemplateInput("{}{}{}", ["a", "bb", "cccc"])
    values = GBEx(lambda texts: [len(text) for text in texts]).attribute(prompt)
    np.testing.assert_allclose(values, [[1, 2, 4]], atol=0.05)


def test_a_few_product_baselines_are_all_averaged():
    values, choices = {"a": "not", "b": "very", "c": "good"}, [("", "so"), ("too", "not")]
    baselines = attr.ProductBaselines({("a", "b"): choices, "c": ["bad", "good", "odd"]})
    (result,) = GemFix(praise).explain(attr.TextTemplateInput("{a} {b} {c}", values, baselines))
    each = [
        enumerated(praise, attr.TextTemplateInput("{} {} {}", list(values.values()), [*ab, c]))[0]
        for ab, c in product(choices, ["bad", "good", "odd"])
    ]
    assert result.exact and result.context.background == "the mean over 6 baselines"
    np.testing.assert_allclose(result.values, np.mean(each, axis=0), atol=1e-6)


@pytest.mark.parametrize("n_samples", [20, 32], ids=["strata", "every coalition"])
def test_error_bars_count_the_baselines_that_were_not_drawn(n_samples):
    def baselines():
        return ["x" * random.randint(0, 8) for _ in range(5)]

    def explain(seed):
        prompt = attr.TextTemplateInput("{}" * 5, ["a" * 6] * 5, baselines)
        method = GemFix(lambda texts: [len(text) for text in texts], seed=seed)
        return method.explain(prompt, n_samples=n_samples)[0]

    before = random.getstate()
    results = [explain(seed) for seed in range(12)]
    assert random.getstate() == before
    np.testing.assert_array_equal(explain(0).values, results[0].values)
    errors, std = np.array([(result.values - 2, result.std) for result in results]).swapaxes(0, 1)
    assert not any(result.exact for result in results)
    assert np.mean(np.abs(errors) < 1.96 * std) > 0.9
    assert std.mean() < 2.5 * errors.std()


def test_perturb_func_draws_the_coalitions():
    def first_alone(inputs, **options):
        return torch.eye(options["num_interp_features"])[:1]

    seen = []
    prompt = attr.TextTemplateInput("{}" * 6, list("abcdef"))
    method = GemFix(lambda texts: seen.extend(texts) or praise(texts), perturb_func=first_alone)
    method.explain(prompt, n_samples=10)
    assert set(seen) == {"", "a", "abcdef"}


def test_a_checkpoint_knows_its_text(tmp_path):
    def explain(word, checkpoint=tmp_path):
        prompt = attr.TextTemplateInput("{} {}", [word, "good"])
        return GemFix(praise).explain(prompt, checkpoint=checkpoint).values

    np.testing.assert_array_equal(explain("so"), explain("so"))
    np.testing.assert_array_equal(explain("not"), explain("not", None))
    assert [stored.names for stored in gf.load(tmp_path)] == [("so", "good"), ("not", "good")]


@pytest.mark.parametrize(
    ("baselines", "options", "message"),
    [
        (None, {"baselines": 0}, "its own baselines"),
        (None, {"feature_mask": torch.zeros(1, 2)}, "its own baselines"),
        (None, {"n_draws": 4}, "callable"),
        (None, {"feature_names": ["one"]}, "1 names for 2"),
        (lambda: ["", ""], {"n_draws": 1}, "2 or more"),
        (lambda: [""], {}, "a list of 2"),
    ],
)
def test_refusals(baselines, options, message):
    with pytest.raises(ValueError, match=message):
        GemFix(praise).explain(attr.TextTemplateInput("{}{}", ["a", "b"], baselines), **options)
