"""Explaining through Captum, beside its KernelShap with batched calls."""

from typing import Any

import torch
from captum.attr import KernelShap

from gemfix_bench.timing.networks import patch_mask
from gemfix_bench.timing.paths import EVALUATIONS, Case, toys
from gemfix_captum import Explainer


def tables(large: bool) -> Case:
    rows, width = (10, 100) if large else (1, 14)
    inputs = torch.tensor(toys.normal(rows, width)).float()
    return _beside(f"{rows} × {width}", inputs, 1, EVALUATIONS)


def images(large: bool) -> Case:
    side, patches = (224, 64) if large else (32, 16)
    image, mask = torch.tensor(toys.normal(1, 3, side, side)).float(), patch_mask(patches, side)
    size = f"3 × {side} × {side}, {patches} patches"
    return _beside(size, image, side**2 // 100, 16, feature_mask=mask[None])


def _beside(size: str, inputs: torch.Tensor, step: int, batch: int, **options: Any) -> Case:
    """The model reads one cell in every `step`."""
    width = len(inputs[0].flatten()[::step])
    weights = torch.tensor(toys.normal(width, 8) / width**0.5).float()

    def model(copies: torch.Tensor) -> torch.Tensor:
        return (copies.flatten(1)[:, ::step] @ weights).tanh().sum(1)

    def ours(algorithm: str) -> Any:
        return Explainer(model, algorithm).attribute(inputs, n_samples=EVALUATIONS, **options)

    def host() -> Any:
        with torch.random.fork_rng():
            return KernelShap(model).attribute(
                inputs, n_samples=EVALUATIONS, perturbations_per_eval=batch, **options
            )

    return Case.of_call(size, ours, "KernelShap", host)


PATHS = (tables, images)
