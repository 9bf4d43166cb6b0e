"""The error and the cost of raising the budget in a checkpoint, beside those of a fresh run."""

from collections.abc import Callable, Iterator
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.preprocessing import scale
from sklearn.svm import SVR

from gemfix_bench import truth
from gemfix_bench.data.games import GAMES, game_table
from gemfix_bench.report import Report
from gemfix_bench.session import Session
from gemfix_bench.units import Record, Unit
from gemfix_plugins.arrays import Floats
from gemfix_plugins.gemfix import GemFix
from gemfix_plugins.tabular.problem import SharedTable, TableProblem
from gemfix_plugins.tabular.table import Table

FIRST, SECOND = 128, 256

Case = tuple[Callable[[Any], Floats], Floats, Floats, Floats]
"""A model, its background, the row to explain and the exact values."""


def complete_game(table: Floats, seed: int) -> Case:
    d = len(table).bit_length() - 1
    return (
        lambda x: truth.look_up(table, x > 0),
        np.zeros((1, d)),
        np.ones(d),
        truth.of_table(table),
    )


def wide_game(d: int, seed: int) -> Case:
    """Four logistic units with heavy-tailed weights."""
    rng, row, background = np.random.default_rng(seed), np.ones(d), np.zeros((1, d))
    weights = 3 * rng.standard_t(3, (d, 4)) * rng.random((d, 1)) / np.sqrt(d)
    biases, heights = 2 * rng.normal(size=4) - weights.sum(0) / 2, rng.normal(size=4)
    units = [
        truth.of_unit(expit, *unit, row, background) for unit in zip(weights.T, biases, strict=True)
    ]
    return lambda x: expit(x @ weights + biases) @ heights, background, row, heights @ units


def with_background(load: Callable[..., Any], n_rows: int, seed: int) -> Case:
    X, y = map(scale, load(return_X_y=True))
    train, background, (row,), _ = np.split(
        np.random.default_rng(seed).permutation(len(X)), np.cumsum([120, n_rows, 1])
    )
    model = SVR(gamma=1.5 / X.shape[1], epsilon=0.3).fit(X[train], y[train])
    exact = truth.of_kernel_machine(model, X[row], X[background])
    return model.predict, X[background], X[row], exact


def compare(build: Callable[[int], Case], seed: int) -> Record:
    model, background, row, exact = build(seed)

    def explain(budget: int, folder: str | None) -> tuple[float, int]:
        counts = []

        def counted(rows: Floats) -> Floats:
            counts.append(len(rows))
            return model(rows)

        problem = TableProblem(SharedTable(Table(counted, background), row))
        (result,) = GemFix(budget=budget, seed=seed).solve_all(problem, checkpoint=folder)
        return float(np.linalg.norm(result.values - exact) / np.linalg.norm(exact)), sum(counts)

    with TemporaryDirectory() as folder:
        explain(FIRST, folder)
        (resumed, paid), (fresh, usual) = explain(SECOND, folder), explain(SECOND, None)
    return {"resumed": resumed, "fresh": fresh, "share of the model rows": paid / usual}


def run(session: Session) -> Report:
    n_seeds = session.pick(quick=1, default=40, full=200)
    units = [
        Unit(
            {"family": family, "problem": name, "seed": seed},
            partial(compare, build, seed),
            sources=["gemfix_plugins"],
        )
        for family, name, build in _problems(session)
        for seed in range(n_seeds)
    ]
    runs = session.run("Resumed runs", units)
    columns = ["resumed", "fresh", "share of the model rows"]
    means = runs.groupby(["family", "problem"], sort=False)[columns].mean()
    means["ratio"] = means["resumed"] / means["fresh"]
    verdict = [
        f"{family}: the error is {own.min():.2f} to {own.max():.2f} times a fresh run's."
        for family, own in means["ratio"].groupby("family", sort=False)
    ]
    return Report(
        f"From {FIRST} to {SECOND} evaluations",
        verdict,
        f"Mean relative L2 errors over {n_seeds} seeds. Model rows include the checks.",
        {"Errors and cost": means},
    )


def _problems(session: Session) -> Iterator[tuple[str, str, Callable[[int], Case]]]:
    for name in session.pick(quick=[], default=list(GAMES), full=list(GAMES)):
        yield "Complete games", name, partial(complete_game, game_table(name, session.data))
    for d in session.pick(quick=[70], default=[60, 70, 100, 200], full=[60, 70, 100, 125, 200]):
        yield "Wide games", f"{d} players", partial(wide_game, d)
    loaders = load_diabetes, load_breast_cancer, load_digits
    for load in loaders[: session.pick(quick=1, default=3, full=3)]:
        for n_rows in (8, 50):
            name = f"{load.__name__.removeprefix('load_')}, {n_rows} rows"
            yield "Backgrounds", name, partial(with_background, load, n_rows)
