"""GemFix against Captum's KernelShap and ShapleyValueSampling, at equal forward rows."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from captum.attr import KernelShap, ShapleyValueSampling
from scipy.stats import gmean
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import scale
from torch import Tensor, nn

from gemfix_captum import GemFix
from gemfix_plugins.arrays import Floats

SAMPLES = 512
PEERS = ("KernelShap", "ShapleyValueSampling")


@dataclass
class Network:
    """A forward function with one output, which counts its rows. The baseline is zero."""

    name: str
    forward: Callable[[Tensor], Tensor]
    examples: Tensor
    mask: Tensor
    reference_effort: int = 1
    rows: int = 0

    @property
    def groups(self) -> int:
        return int(self.mask.max()) + 1

    def __call__(self, inputs: Tensor) -> Tensor:
        self.rows += len(inputs)
        return self.forward(inputs)

    def per_group(self, attributions: Tensor) -> Floats:
        first_cells = np.unique(self.mask.flatten(), return_index=True)[1]
        return attributions.flatten().double().numpy()[first_cells]


def mlp(*widths: int, activation: Any = nn.ReLU) -> nn.Module:
    pairs = pairwise(widths)
    return nn.Sequential(*[m for pair in pairs for m in (nn.Linear(*pair), activation())][:-1])


def train(net: nn.Module, inputs: Tensor, labels: Any) -> nn.Module:
    optimiser = torch.optim.Adam(net.parameters(), 3e-3, weight_decay=1e-4)
    for batch in torch.randint(len(inputs), (400, 64)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(inputs[batch]), torch.tensor(labels)[batch]).backward()
        optimiser.step()
    return net.eval()


def networks() -> Iterator[Network]:
    for name, activation, groups in (("tanh", nn.Tanh, 20), ("ReLU", nn.ReLU, 60)):
        net = mlp(2 * groups, 64, 64, 1, activation=activation)
        mask = torch.arange(2 * groups) // 2
        yield Network(f"untrained {name} MLP", net, torch.randn(8, 2 * groups), mask)
    X, y = load_breast_cancer(return_X_y=True)
    table = torch.tensor(scale(X)).float()
    net = train(mlp(30, 64, 32, 2), table, y)
    yield Network("breast cancer MLP, logit", lambda x: net(x)[:, 1], table[::70], torch.arange(30))
    yield Network(
        "breast cancer MLP, probability",
        lambda x: net(x).softmax(1)[:, 1],
        table[::70],
        torch.arange(30),
        reference_effort=8,
    )
    X, y = load_digits(return_X_y=True)
    images = torch.tensor(X / 8 - 0.6).float().reshape(-1, 1, 8, 8)
    features = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)
    cnn = train(nn.Sequential(*features, nn.Flatten(), nn.Linear(64, 10)), images, y)
    pairs = (torch.arange(64) // 2).reshape(1, 8, 8)
    yield Network("digits CNN, logit", lambda x: cnn(x)[:, 3], images[y == 3], pairs)
    layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    embed, positions, head = nn.Embedding(100, 16), torch.randn(24, 16), nn.Linear(16, 1)
    yield Network(
        "untrained transformer",
        lambda ids: head(layer(embed(ids) + positions).mean(1)),
        torch.randint(1, 100, (8, 24)),
        torch.arange(24),
    )


@torch.no_grad()
def reference(network: Network, example: Tensor, pairs: int) -> Floats:
    """Plain KernelSHAP on very many complementary pairs, which converges to the Shapley values."""

    def value(keep: Tensor) -> Tensor:
        return network(example * keep[:, network.mask]).flatten().double()

    d = network.groups
    sizes = torch.arange(1, d)
    gram, moments = torch.zeros(d, d).double(), torch.zeros(d).double()
    for _ in range(pairs // 1024):
        drawn = sizes[torch.multinomial(1 / (sizes * (d - sizes)), 1024, replacement=True)]
        keep = torch.rand(1024, d).argsort(1) < drawn[:, None]
        signs = 2 * keep.double() - 1
        gram += signs.T @ signs
        moments += signs.T @ (value(keep) - value(~keep))
    empty, full = value(torch.tensor([[False] * d, [True] * d]))
    free, shift = torch.linalg.solve(gram, torch.stack([moments, torch.ones(d)], 1)).T
    return (free + shift * (full - empty - free.sum()) / shift.sum()).numpy()


def measure(network: Network, example: Tensor, seed: int, pairs: int) -> dict[str, float]:
    """Each method's error and seconds. The peers get every row that GemFix used, or a few more."""
    halves = [reference(network, example, network.reference_effort * pairs // 2) for _ in range(2)]
    truth = np.mean(halves, axis=0)
    size = np.linalg.norm(truth)
    row = {"reference": float(np.linalg.norm(halves[0] - truth) / size)}

    def record(name: str, method: Any, **options: Any) -> None:
        network.rows, start = 0, time.process_time()
        values = method.attribute(example, feature_mask=network.mask[None], **options)
        row[f"{name} seconds"] = time.process_time() - start
        row[name] = max(float(np.linalg.norm(network.per_group(values) - truth) / size), 0.001)

    record("GemFix", GemFix(network, seed=seed), n_samples=SAMPLES)
    rows = network.rows
    record(PEERS[0], KernelShap(network), n_samples=rows, perturbations_per_eval=rows)
    orders = math.ceil((rows - 1) / network.groups)
    record(PEERS[1], ShapleyValueSampling(network), n_samples=orders, perturbations_per_eval=rows)
    return row


def run(data: Path | None, *, quick: bool) -> dict[str, pd.DataFrame]:
    examples, pairs = (1, 2**11) if quick else (5, 2**17)
    means = {}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for network in list(networks()):
            measure(network, network.examples[:1], 0, 2**11)  # warms up imports
            runs = [measure(network, network.examples[k, None], k, pairs) for k in range(examples)]
            means[f"{network.name} ({network.groups})"] = pd.DataFrame(runs).apply(gmean)
    table = pd.DataFrame(means).T
    table.loc["all"] = table.apply(gmean)
    errors, times = table[["reference", "GemFix", *PEERS]].copy(), table[["GemFix seconds"]].copy()
    for peer in PEERS:
        errors[f"{peer} / GemFix"] = table[peer] / table["GemFix"]
        times[f"{peer} / GemFix"] = table[f"{peer} seconds"] / table["GemFix seconds"]
    return {
        f"Relative error at {SAMPLES} samples": errors.rename_axis("network (groups)"),
        "Time, with the peers' calls batched": times.rename_axis("network (groups)"),
    }
