"""GemFix against Captum's KernelShap and ShapleyValueSampling, at equal forward rows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from time import process_time
from typing import Any

import numpy as np
import torch
from captum.attr import KernelShap, ShapleyValueSampling
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.preprocessing import scale
from torch import Tensor, nn

from gemfix_bench.reference import of_function
from gemfix_bench.report import Report
from gemfix_bench.scores import geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.networks import train
from gemfix_bench.units import Record, Unit
from gemfix_captum import GemFix
from gemfix_plugins.arrays import Floats, Masks

SAMPLES = 512
PEERS = ("KernelShap", "ShapleyValueSampling")
METHOD = """Small networks against a baseline of zeros. The peers get as many forward rows as \
GemFix spent, its probes included, in batches. The truth is a long run of KernelSHAP on \
complementary pairs, whose own error is the column "reference". Means are geometric."""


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


def measure(network: Network, example: Tensor, seed: int, effort: int) -> dict[str, float]:
    """Each method's error and seconds. The peers get every row that GemFix used, or a few more."""

    @torch.no_grad()
    def value(keep: Masks) -> Floats:
        return network(example * torch.from_numpy(keep)[:, network.mask]).flatten().double().numpy()

    truth = of_function(value, network.groups, network.reference_effort * effort)
    row = {"reference": truth.error}

    def record(name: str, method: Any, **options: Any) -> None:
        network.rows, start = 0, process_time()
        values = method.attribute(example, feature_mask=network.mask[None], **options)
        row[f"{name} seconds"] = process_time() - start
        row[name] = relative_error(network.per_group(values), truth.values)

    record("GemFix", GemFix(network, seed=seed), n_samples=SAMPLES)
    rows = network.rows
    record(PEERS[0], KernelShap(network), n_samples=rows, perturbations_per_eval=rows)
    orders = math.ceil((rows - 1) / network.groups)
    record(PEERS[1], ShapleyValueSampling(network), n_samples=orders, perturbations_per_eval=rows)
    return row


def run(session: Session) -> Report:
    sizes = session.pick(quick=(1, 2**11), default=(5, 2**17), full=(8, 2**20))
    unit = Unit({}, partial(_measure_all, *sizes), sizes, ["captum", "torch"], SOURCES)
    runs = session.run("Networks", [unit]).drop(columns=["part", "status"])
    table = runs.groupby("network (groups)", sort=False).agg(geometric_mean)
    table.loc["all"] = table.apply(geometric_mean)
    errors, times = table[["reference", "GemFix", *PEERS]].copy(), table[["GemFix seconds"]].copy()
    verdict = []
    for peer in PEERS:
        ratio = f"{peer} / GemFix"
        errors[ratio] = table[peer] / table["GemFix"]
        times[ratio] = table[f"{peer} seconds"] / table["GemFix seconds"]
        verdict.append(
            f"{peer} has {errors.loc['all', ratio]:.2g} times the error of GemFix, in "
            f"{times.loc['all', ratio]:.2g} times its time."
        )
    sections = {f"Relative error at {SAMPLES} samples": errors, "Time": times}
    return Report("Through Captum, at equal forward rows", verdict, METHOD, sections)


def _measure_all(examples: int, effort: int) -> list[Record]:
    records: list[Record] = []
    with torch.random.fork_rng():
        torch.manual_seed(0)
        for network in list(networks()):
            measure(network, network.examples[:1], 0, 2**8)  # warms up imports
            name = {"network (groups)": f"{network.name} ({network.groups})"}
            for at in range(examples):
                records.append(name | measure(network, network.examples[at, None], at, effort))
    return records
