"""Our LLMAttribution against Captum's own, on tiny untrained models."""

from itertools import product
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest

torch = pytest.importorskip("torch")
attr = pytest.importorskip("captum.attr")
transformers = pytest.importorskip("transformers")

from PIL import Image  # noqa: E402

from gemfix_captum import GBEx, GemFix, LLMAttribution  # noqa: E402
from gemfix_plugins.games.checks import NoisyModelWarning  # noqa: E402
from gemfix_plugins.runs.checkpoint import CheckpointError  # noqa: E402
from gemfix_transformers.prefix_tree import PrefixTree  # noqa: E402
from language_models import CONFIGS, LETTERS, language_model, tokenizer  # noqa: E402

TOKENIZER = tokenizer(padding_side="left")
PROMPT = attr.TextTemplateInput("read {}{}{}so", ["one ", "or two ", "only "])
LONG = attr.TextTemplateInput("read " + "{} " * 8, ["ab", "c", "de", "f", "gh", "i", "jk", "l"])


def ours(model, prompt=PROMPT, target="yes", attr_target="log_prob", **options):
    return LLMAttribution(GemFix(model), TOKENIZER, attr_target).attribute(
        prompt, target, **options
    )


def captums(model, prompt=PROMPT, target="yes", attr_target="log_prob", **options):
    method = attr.LLMAttribution(attr.ShapleyValues(model), TOKENIZER, attr_target)
    return method.attribute(prompt, target, **({"forward_in_tokens": False} | options))


def assert_same(found, expected, atol=2e-5):
    assert found.input_tokens == expected.input_tokens
    assert found.output_tokens == expected.output_tokens
    torch.testing.assert_close(found.seq_attr, expected.seq_attr, atol=atol, rtol=0)
    torch.testing.assert_close(found.token_attr, expected.token_attr, atol=atol, rtol=0)


def calls_of(model):
    """A list that gains the ids of each call."""
    calls = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: calls.append(ids[0]))
    return calls


@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("tokens_per_call", [None, 5])
def test_the_values_are_captums(kind, tokens_per_call):
    model = language_model(kind)
    found = ours(model, tokens_per_call=tokens_per_call)
    assert_same(found, captums(model))
    assert found.result.exact and not found.result.context.notes


@pytest.mark.parametrize("attr_target", ["log_prob", "prob"])
@pytest.mark.parametrize(
    "prompt",
    [
        attr.TextTemplateInput("a{}{}{}", ["b", "cd", "e"], ["xyz", "", "f"], mask=[4, 1, 4]),
        attr.TextTokenInput("a bc", TOKENIZER, baselines="?", skip_tokens=[" "]),
    ],
    ids=["groups", "tokens"],
)
def test_one_pass_scores_as_captum_does_token_by_token(prompt, attr_target):
    model = language_model()
    found = ours(model, prompt, "no", attr_target)
    slow = {"forward_in_tokens": True, "use_cached_outputs": False}
    assert_same(found, captums(model, prompt, "no", attr_target, **slow), atol=5e-6)
    total = torch.tensor(found.total().values[None]).float()
    torch.testing.assert_close(prompt.format_attr(total)[0], found.seq_attr)


def test_the_result_is_captums_and_ours():
    model = language_model()
    found = ours(model, target="too")
    total = found.total()
    assert isinstance(found, attr.LLMAttributionResult)
    assert found.plot_seq_attr() and found.plot_token_attr()
    plt.close("all")
    assert found.result.context.outputs == ("t", "o [1]", "o [2]")
    assert (total.names, total.context.scale) == (("one", "or two", "only"), "log-probability")

    def value(*present):
        method = attr.LLMAttribution(attr.ShapleyValues(model), TOKENIZER)
        answer = torch.tensor(TOKENIZER.encode("too"))
        return method._forward_func_by_seq(torch.tensor([present]), PROMPT, answer)[0]

    pair = value(1, 1, 0) - value(1, 0, 0) - value(0, 1, 0) + value(0, 0, 0)
    assert total.mobius(["one", "or two"]) == pytest.approx(pair[0].item(), abs=1e-4)
    torch.testing.assert_close(found.output_probs, value(1, 1, 1)[1:].exp())


def test_a_prefix_tree_has_each_prefix_once():
    sequences = [list(each) for size in (2, 3) for each in product(range(2), repeat=size)] * 2
    tree = PrefixTree.of(sequences, 2)
    assert len(tree.tokens) == 2 + 4 + 8
    for sequence, (before, last) in zip(sequences, tree.tails, strict=True):
        path = np.flatnonzero(tree.ends[: last + 1] > last)
        assert tree.tokens[path].tolist() == sequence and path[-2] == before
        assert tree.depths[path].tolist() == list(range(len(sequence)))


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_shared_prefixes_are_read_once_and_only_the_answer_gets_logits(kind):
    calls, logits = calls_of(model := language_model(kind)), []
    model.lm_head.register_forward_hook(lambda *given: logits.append(given[2].shape[1]))
    ours(model, LONG, n_samples=256)
    assert sum(ids.numel() for ids in calls) < 0.3 * 256 * len("read " + " " * 8 + "abcdefye")
    assert sum(logits) == 3 * (256 + 2)


@pytest.mark.parametrize("fault", ["ignores positions", "refuses the mask"])
def test_a_model_that_misreads_a_tree_gets_padded_batches(fault):
    def spoil(_, args, options):
        if fault == "refuses the mask" and options["attention_mask"].ndim == 4:
            raise ValueError("A mask has two axes.")
        return args, options | {"position_ids": None}

    expected, calls = captums(model := language_model("gpt2")), calls_of(model)
    model.register_forward_pre_hook(spoil, with_kwargs=True)
    assert_same(ours(model), expected)
    assert len(calls[-1]) == 6


class Plain(torch.nn.Module):
    """No transformers model. It may add noise, the length of its batch, or an image's mean."""

    def __init__(self, noise=0.0, by_batch=0.0):
        super().__init__()
        self.weights = torch.nn.Parameter(torch.arange(len(LETTERS)) / 7)
        self.noise, self.by_batch, self.rng = noise, by_batch, torch.Generator().manual_seed(0)

    def forward(self, input_ids, attention_mask, pixels=0.0):
        sums = input_ids.cumsum(1)[..., None] + pixels + self.by_batch * len(input_ids)
        logits = (sums * self.weights).sin()
        return SimpleNamespace(
            logits=logits + self.noise * logits.clone().normal_(generator=self.rng)
        )


def test_any_module_with_logits_works_even_if_batches_change_it():
    assert_same(ours(Plain()), captums(Plain()))
    assert_same(ours(Plain(by_batch=1)), captums(Plain(by_batch=1)))


def test_a_model_that_looks_ahead_is_refused():
    model = language_model("bert", **CONFIGS["llama"])
    with pytest.raises(ValueError, match="tokens after it"):
        ours(model)


def test_a_random_model_is_found_out():
    with pytest.warns(NoisyModelWarning):
        total = ours(Plain(noise=0.1)).total()
    assert not total.exact and total.std.min() > 0.01


def test_an_image_goes_to_the_model_with_its_prompt():
    def process(image):
        return {"input_ids": torch.tensor([[3, 4]]), "pixels": float(np.mean(image)) / 50}

    mask = torch.tensor([[0, 1], [2, 2]])
    prompt = attr.ImageMaskInput(Image.new("RGB", (2, 2), "red"), mask, processor_fn=process)
    assert_same(ours(Plain(), prompt), captums(Plain(), prompt))


def test_training_mode_is_set_aside_and_restored():
    expected = ours(model := language_model("gpt2"))
    model.train().transformer.drop.eval()
    found = ours(model)
    assert_same(found, expected)
    assert model.training and not model.transformer.drop.training
    assert "training mode" in found.result.context.notes[0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("attr_target", ["log_prob", "prob"])
def test_half_precision_is_batched_and_its_rounding_is_in_the_error_bars(dtype, attr_target):
    calls = calls_of(model := language_model().to(dtype))
    found = ours(model, attr_target=attr_target).total()
    assert len(calls) == 4 and not found.exact
    truth = ours(model.float(), attr_target=attr_target).total().values
    assert (np.abs(found.values - truth) < 4 * found.std).all()
    assert found.std.max() < 0.1 * np.abs(truth).max()


def test_an_empty_prompt_is_read_as_the_start_token():
    def template(*parts):
        return "".join(parts) or "<s>"

    model, prompt = language_model(), attr.TextTemplateInput("{}{}", ["ab", "c"])
    found = ours(model, prompt)
    assert_same(found, captums(model, attr.TextTemplateInput(template, ["ab", "c"])))
    assert "empty prompt" in found.result.context.notes[0]
    with pytest.raises(ValueError, match="prompt is empty"):
        LLMAttribution(GemFix(model), tokenizer(bos_token=None)).attribute(prompt, "yes")


def test_targets():
    model, ids = language_model(), torch.tensor(TOKENIZER.encode("yes"))
    generation = {"gen_args": {"max_new_tokens": 2, "do_sample": False}}
    assert_same(ours(model, target=None, **generation), captums(model, target=None, **generation))
    expected = ours(model)
    assert_same(ours(model, target=ids[None]), expected)
    assert_same(ours(model, target="<s>yes?", skip_tokens=["?", 0]), expected)
    assert_same(ours(model, target="y"), captums(model, target="y"))


def test_budget_seed_and_trials():
    model = language_model()
    truth, first = ours(model, LONG, n_samples=256).total(), ours(model, LONG, n_samples=40)
    assert_same(ours(model, LONG, n_samples=20, num_trials=2), first)
    assert not torch.equal(ours(model, LONG, n_samples=40, seed=1).seq_attr, first.seq_attr)
    assert first.result.evaluations == 40 and ours(model, LONG).result.evaluations == 128
    assert (np.abs(first.total().values - truth.values) < 4 * first.total().std).all()


def test_product_baselines_are_averaged():
    def prompt(baselines):
        return attr.TextTemplateInput("a{}{}", ["b", "c"], baselines)

    model = language_model()
    found = ours(model, prompt(attr.ProductBaselines([["", "xy"], ["z"]])))
    each = [captums(model, prompt([first, "z"])).token_attr for first in ("", "xy")]
    torch.testing.assert_close(found.token_attr, sum(each) / 2, atol=2e-5, rtol=0)


def test_gbex_explains_an_answer():
    model = language_model()
    found = LLMAttribution(GBEx(model), TOKENIZER).attribute(PROMPT, "yes")
    exact = ours(model)
    assert found.total().prediction == pytest.approx(exact.total().prediction)
    assert (found.seq_attr - exact.seq_attr).norm() < 0.5 * exact.seq_attr.norm()


def test_a_checkpoint_spares_the_model_and_knows_its_answer(tmp_path):
    calls = calls_of(model := language_model())
    options = {"checkpoint": tmp_path, "n_samples": 64, "perturbations_per_eval": 1}
    first = ours(model, LONG, **options)
    calls.clear()
    assert_same(ours(model, LONG, **options), first)
    assert len(calls) < 64 / 3
    with pytest.raises(CheckpointError):
        ours(model, LONG, "yet", **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prompt": attr.TextTemplateInput("{}", ["a" * 63])}, "64 positions"),
        ({"prompt": attr.TextTemplateInput("{}", ["a"], ["b" * 63])}, "64 positions"),
        ({"prompt": attr.TextTemplateInput("{}", ["a" * 65]), "target": None}, "64 positions"),
        ({"target": ""}, "no tokens"),
        ({"target": torch.ones(2, 2, dtype=int)}, "one answer"),
        ({"target": torch.tensor([3, 99])}, "vocabulary"),
        ({"gen_args": {}}, "not both"),
        ({"num_trials": 0}, "1 or more"),
        ({"n_samples": 1}, "at least 2"),
    ],
)
def test_refusals_come_before_any_call(options, message):
    calls = calls_of(model := language_model("gpt2"))
    with pytest.raises(ValueError, match=message):
        ours(model, **options)
    assert not calls


def test_captums_own_methods_are_refused():
    with pytest.raises(TypeError, match="KernelShap"):
        LLMAttribution(attr.KernelShap(Plain()), TOKENIZER)


def test_a_tokenizer_without_offsets():
    method = LLMAttribution(GemFix(language_model(vocab_size=384)), transformers.ByT5Tokenizer())
    scores = method.attribute(
        attr.TextTemplateInput("{} {}", ["a", "b"]), target=torch.tensor([113, 114])
    )
    assert scores.output_tokens == ["n", "o"] and scores.token_attr.shape == (2, 2)
