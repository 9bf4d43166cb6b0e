"""Races on networks: DistilBERT through shap, and a convolutional network through Captum."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from gemfix_bench import data
from gemfix_bench.baselines.shap import KERNEL_SETTINGS
from gemfix_bench.methods import spelled
from gemfix_bench.reference import Reference, kept, of_function
from gemfix_bench.scores import geometric_mean
from gemfix_bench.timing.race import Race, Runner
from gemfix_plugins.arrays import Floats, Masks

DISTILBERT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SIDE, DIGIT = 32, 3
_BATCH = 32


def text_race(
    tokens: int, count: int, budget: int, effort: int, folder: Path | None, store: Path | None
) -> Race:
    """The chance of a positive review, for the first `count` reviews of so many tokens."""
    import shap

    tokenizer, model = _distilbert()
    reviews = data.table("sentiment_imdb", folder)["text"]
    texts = [text for text in reviews if _is_plain(tokenizer, text, tokens)][:count]
    masker = shap.maskers.Text(tokenizer)

    def value(text: str, keep: Masks) -> Floats:
        return model([masker(np.r_[True, mask > 0, True], text)[0][0] for mask in keep])

    def through(algorithm: str, budget: int, which: slice) -> Floats:
        explainer = shap.Explainer(model, masker, algorithm=algorithm, seed=0)
        return explainer(texts[which], max_evals=budget, silent=True).values[:, 1:-1]

    def kernel(budget: int, which: slice, **setting: Any) -> Floats:
        """It takes no masker, so it gets the same game as a function of zeros and ones."""
        absent, options = np.zeros((1, tokens)), {"nsamples": budget, **setting}
        explainers = (shap.KernelExplainer(partial(value, text), absent) for text in texts[which])
        return np.array([each.shap_values(absent[0] + 1, **options) for each in explainers])

    found = [
        kept(
            store,
            (DISTILBERT, text, effort),
            partial(of_function, partial(value, text), tokens, effort),
        )
        for text in texts
    ]
    peers: dict[str, Runner] = {
        f"Kernel, {spelled(setting)}": partial(kernel, **setting) for setting in KERNEL_SETTINGS
    }
    peers["Permutation"] = partial(through, "permutation")
    return Race(partial(through, "gemfix"), peers, budget, *_stacked(found))


def image_race(patches: int, count: int, budget: int, effort: int, store: Path | None) -> Race:
    """A digit's logit by square patches, against a black image."""
    from captum.attr import KernelShap, ShapleyValueSampling

    from gemfix_captum import GemFix

    net, images = digit_reader()
    images, mask = images[:count], patch_mask(patches)
    corners = np.unique(mask, return_index=True)[1]

    @torch.no_grad()
    def value(image: Tensor, keep: Masks) -> Floats:
        return net(image * torch.from_numpy(keep)[:, mask])[:, DIGIT].double().numpy()

    def through(method: Any, share: int, budget: int, which: slice) -> Floats:
        options = {"target": DIGIT, "feature_mask": mask[None], "n_samples": budget // share}
        if method is not GemFix:
            options["perturbations_per_eval"] = 2 * _BATCH
        with torch.random.fork_rng():
            torch.manual_seed(0)
            found = [method(net).attribute(image[None], **options) for image in images[which]]
        return torch.cat(found).flatten(1).double().numpy()[:, corners]

    weights = [parameter.detach().numpy() for parameter in net.parameters()]
    found = [
        kept(
            store,
            (weights, image.numpy(), patches, effort),
            partial(of_function, partial(value, image), patches, effort),
        )
        for image in images
    ]
    peers = {
        "KernelShap": partial(through, KernelShap, 1),
        "ShapleyValueSampling": partial(through, ShapleyValueSampling, patches),
    }
    return Race(partial(through, GemFix, 1), peers, budget, *_stacked(found))


def patch_mask(patches: int, side: int = SIDE) -> Tensor:
    """``(1, side, side)`` ids for a square number of patches."""
    across = round(patches**0.5)
    steps = torch.arange(side) * across // side
    return (steps[:, None] * across + steps)[None]


@cache
def digit_reader() -> tuple[nn.Module, Tensor]:
    """A network of three convolutions for enlarged digits, and the images of one digit."""
    pixels, labels = load_digits(return_X_y=True)
    small = torch.tensor(pixels / 16).float().reshape(-1, 1, 8, 8)
    images = nn.functional.interpolate(small, SIDE, mode="bilinear")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        stages = [
            nn.Sequential(nn.Conv2d(*widths, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
            for widths in ((1, 16), (16, 32), (32, 64))
        ]
        net = nn.Sequential(*stages, nn.Flatten(), nn.Linear(SIDE**2, 10))
        return train(net, images, labels, steps=100), images[labels == DIGIT]


def train(net: nn.Module, inputs: Tensor, labels: Any, *, steps: int = 400) -> nn.Module:
    optimiser = torch.optim.Adam(net.parameters(), 3e-3, weight_decay=1e-4)
    for batch in torch.randint(len(inputs), (steps, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(inputs[batch]), torch.tensor(labels)[batch]).backward()
        optimiser.step()
    return net.eval()


@cache
def _distilbert() -> tuple[Any, Callable[[Any], Floats]]:
    """The tokenizer, and the model as a function that batches whatever it is given."""
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    tokenizer: Any = AutoTokenizer.from_pretrained(DISTILBERT)
    net = AutoModelForSequenceClassification.from_pretrained(DISTILBERT).eval()

    @torch.inference_mode()
    def model(texts: Any) -> Floats:
        batches = (list(map(str, texts[at : at + _BATCH])) for at in range(0, len(texts), _BATCH))
        encoded = (tokenizer(batch, padding=True, return_tensors="pt") for batch in batches)
        return torch.cat([net(**each).logits for each in encoded]).double().softmax(1)[:, 1].numpy()

    return tokenizer, model


def _is_plain(tokenizer: Any, text: str, tokens: int) -> bool:
    """Whether the text has so many tokens, and none is a piece of a word."""
    pieces = tokenizer.tokenize(text)
    return len(pieces) == tokens and not any(piece.startswith("##") for piece in pieces)


def _stacked(found: list[Reference]) -> tuple[Floats, float]:
    values, _, errors = zip(*found, strict=True)
    return np.array(values), geometric_mean(errors) if all(errors) else 0.0
