"""The parts of Captum that take an attribution method or its output."""

from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.figure import Figure

from gemfix_plugins.games.checks import NoisyModelWarning

torch = pytest.importorskip("torch")
attr = pytest.importorskip("captum.attr")

from captum.attr import visualization  # noqa: E402
from captum.metrics import infidelity, sensitivity_max  # noqa: E402

from gemfix_captum import GBEx, GemFix  # noqa: E402

X = torch.tensor([[1.0, 2, 3], [-1, 0.5, 2]])


def model(x):
    return torch.stack([x.prod(1), x.sum(1).tanh()], dim=1)


def seeded(call):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return call()


@pytest.mark.parametrize("baselines", [0.0, X.flip(0)])
def test_noise_tunnel(baselines):
    def smooth(method):
        tunnel = attr.NoiseTunnel(method(model))
        return seeded(lambda: tunnel.attribute(X, stdevs=0.1, baselines=baselines, target=[0, 1]))

    np.testing.assert_allclose(smooth(GemFix), smooth(attr.ShapleyValues), atol=1e-5)


def test_noise_tunnel_passes_a_background_on():
    tunnel = attr.NoiseTunnel(GemFix(lambda x: x.sum(1)))
    got = seeded(lambda: tunnel.attribute(X, stdevs=0.0, background=X))
    np.testing.assert_allclose(got, X - X.mean(0), atol=1e-5)


def test_sensitivity_max():
    def sensitivity(method):
        return seeded(lambda: sensitivity_max(method(model).attribute, X, target=0))

    np.testing.assert_allclose(sensitivity(GemFix), sensitivity(attr.ShapleyValues), atol=1e-5)


@pytest.mark.parametrize("method", [GemFix, GBEx])
def test_infidelity_of_a_linear_model_is_zero(method):
    def linear(x):
        return x @ torch.tensor([1.0, -2, 4])

    def perturb(x):
        noise = torch.rand_like(x)
        return noise, x - noise

    ones = torch.ones(2, 3)
    values = method(linear).attribute(ones)
    assert seeded(lambda: infidelity(linear, perturb, ones, values)).max() < 1e-3


def test_image_plot():
    image = torch.arange(48.0).reshape(1, 3, 4, 4) / 48
    mask = torch.arange(4).reshape(2, 2).repeat_interleave(2, 0).repeat_interleave(2, 1)
    values = GemFix(lambda x: x[:, :, :2, :2].sum((1, 2, 3))).attribute(image, feature_mask=mask)
    figure = Figure()
    _, axes = visualization.visualize_image_attr(
        values[0].permute(1, 2, 0).numpy(),
        plt_fig_axis=(figure, figure.subplots()),
        use_pyplot=False,
    )
    np.testing.assert_allclose(axes.images[0].get_array(), mask == 0, atol=1e-5)


class Letters:
    """A tokenizer with one token per lower-case letter."""

    def encode(self, text, return_tensors=None, **options):
        ids = [ord(letter) - ord("a") for letter in text]
        return torch.tensor([ids]) if return_tensors else ids

    def decode(self, ids):
        return "".join(self.convert_ids_to_tokens(ids))

    def convert_ids_to_tokens(self, ids):
        return [chr(int(token) + ord("a")) for token in ids]

    def __call__(self, text, **options):
        offsets = [(at, at + 1) for at in range(len(text))]
        return {"input_ids": self.encode(text), "offset_mapping": offsets}


class LanguageModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(26, 26)

    def forward(self, input_ids, **options):
        return SimpleNamespace(logits=self.embedding(input_ids).cumsum(1).sin())


@pytest.mark.parametrize(
    "prompt",
    [
        attr.TextTemplateInput("a{}b{}{}", ["cd", "e", "fgh"]),
        attr.TextTokenInput("word", Letters()),
    ],
    ids=["template", "tokens"],
)
def test_llm_attribution_gives_per_token_scores(prompt):
    language_model = seeded(LanguageModel)
    ours, exact = (
        attr.LLMAttribution(method(language_model), Letters()).attribute(
            prompt, target="yes", use_cached_outputs=False
        )
        for method in (GemFix, attr.ShapleyValues)
    )
    assert ours.token_attr.shape == (3, prompt.n_itp_features)
    np.testing.assert_allclose(ours.token_attr, exact.token_attr, atol=1e-5)
    np.testing.assert_allclose(ours.seq_attr, exact.seq_attr, atol=1e-5)


def test_redrawn_baselines_count_as_noise():
    letters = iter("abcdefghijklmnopqrstuvwxyz" * 20)
    prompt = attr.TextTemplateInput("a{}{}", ["b", "c"], lambda: [next(letters)] * 2)
    method = attr.LLMAttribution(GemFix(seeded(LanguageModel)), Letters())
    with pytest.warns(NoisyModelWarning):
        method.attribute(prompt, target="yes", use_cached_outputs=False)


def test_each_trial_of_llm_attribution_has_a_seed_of_its_own():
    language_model, prompt = (
        seeded(LanguageModel),
        attr.TextTemplateInput("a" + "{}" * 8, list("abcdefgh")),
    )

    def scores(seed, trials):
        method = attr.LLMAttribution(GemFix(language_model, seed=seed), Letters())
        options = {"use_cached_outputs": False, "n_samples": 12, "num_trials": trials}
        return method.attribute(prompt, target="yes", **options).seq_attr

    first, second = scores(0, 1), scores(1, 1)
    assert not torch.allclose(first, second)
    np.testing.assert_allclose(scores(0, 2), (first + second) / 2, atol=1e-6)
