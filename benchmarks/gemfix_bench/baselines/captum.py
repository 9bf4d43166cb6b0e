"""Captum's two Shapley estimators, with as many coalitions in each call as they take."""

from collections.abc import Callable
from typing import Any

from gemfix_bench.methods import Method, hookimpl, on_active_players
from gemfix_bench.session import Refused
from gemfix_plugins.arrays import Floats

NEEDS = ("captum", "torch")


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    return {
        "Captum KernelShap": Method(on_active_players(_kernel), needs=NEEDS),
        "Captum ShapleyValueSampling": Method(on_active_players(_sampling), needs=NEEDS),
    }


def _kernel(value: Callable, count: int, budget: int, seed: int) -> Floats:
    return _attribute("KernelShap", value, count, seed, budget, per_call=budget)


def _sampling(value: Callable, count: int, budget: int, seed: int) -> Floats:
    if budget <= count:
        raise Refused("needs over one evaluation per player")
    walks = (budget - 1) // count
    return _attribute("ShapleyValueSampling", value, count, seed, walks, per_call=count)


def _attribute(
    name: str, value: Callable, count: int, seed: int, n_samples: int, per_call: int
) -> Floats:
    import torch
    from captum import attr

    def forward(coalitions: Any) -> Any:
        return torch.from_numpy(value(coalitions.numpy()))

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        found = getattr(attr, name)(forward).attribute(
            torch.ones(1, count, dtype=torch.float64),
            n_samples=n_samples,
            perturbations_per_eval=per_call,
        )
    return found[0].numpy()
