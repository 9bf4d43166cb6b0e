"""`explain_loss` against the sage-importance package, and the coverage of its intervals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np
import pandas as pd

from gemfix_bench import models
from gemfix_bench.reference import kept, of_function
from gemfix_bench.report import OK, Report
from gemfix_bench.scores import geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.paths import toys
from gemfix_bench.units import Record, Unit
from gemfix_plugins import GemFix
from gemfix_plugins.arrays import Floats, Indices, Masks

TABLES = (
    ("bike_day", "boosting"),
    ("wine_quality", "network"),
    ("adult", "deep network probability"),
    ("german_credit", "logistic probability"),
)
BACKGROUND_ROWS = 16
BUDGETS = (64, 256)
TIMED = ((200, 6, 16), (1000, 20, 100), (500_000, 30, 500_000), (1000, 200, 16))
OURS, PEERS = "GEM-FIX", ("PermutationEstimator", "KernelEstimator")
METHOD = f"""Models are trained on half of each table, with squared error or log loss, and \
explained on held-out rows against {BACKGROUND_ROWS} training rows. The truth is enumeration, or a \
long run of KernelSHAP on the mean loss, whose own error is the column "reference". Each peer gets \
at least the model rows that GEM-FIX spent, its checks included. Coverage is of 95% intervals at \
{BUDGETS[0]} evaluations, on rows drawn afresh from the held-out ones, whose values are the truth. \
Means are geometric."""


@dataclass
class Case:
    """A model that counts its rows, with held-out rows and their labels."""

    predict: Callable[[Floats], Floats]
    X: Floats
    y: np.ndarray
    background: Floats
    loss: str
    rows: int = 0

    def __call__(self, rows: Floats) -> Floats:
        self.rows += len(rows)
        return self.predict(rows)

    def value(self, coalitions: Masks) -> Floats:
        """Minus the mean loss, written from the definition."""
        values = []
        for keep in coalitions:
            mixed = np.where(keep, self.X[:, None], self.background).reshape(-1, len(keep))
            means = self.predict(mixed).reshape(len(self.X), -1).mean(1)
            if self.loss == "log_loss":
                values.append(np.log(np.where(self.y, means, 1 - means)).mean())
            else:
                values.append(-np.mean((means - self.y) ** 2))
        return np.array(values)

    def explain(self, rows: Indices | slice, seed: int, budget: int | None, **options: Any) -> Any:
        return GemFix(budget=budget, seed=seed).explain_loss(
            self, self.X[rows], self.y[rows], background=self.background, loss=self.loss, **options
        )


def run(session: Session) -> Report:
    count, effort, seeds, draws = session.pick(
        quick=(32, 2**11, 1, 2), default=(256, 2**14, 4, 20), full=(360, 2**17, 10, 100)
    )
    is_quick = session.size == "quick"
    contest, coverage = [], []
    for table, kind in (("diabetes", "network"),) if is_quick else TABLES:
        case = partial(_case, table, kind, count, session.data)
        truth = partial(_truth, session.store, case, effort)
        labels, setting = {"table": table, "model": kind}, (count, effort, draws)
        for budget, seed in product(BUDGETS, range(seeds)):
            work, more = (
                partial(_contest, case, truth, budget, seed),
                {"budget": budget, "seed": seed},
            )
            contest.append(Unit(labels | more, work, setting, ["sage"], SOURCES))
        coverage.append(Unit(labels, partial(_coverage, case, truth, draws), setting, [], SOURCES))

    verdict, sections, runs = [], {}, session.run("sage-importance", contest)
    runs = runs[runs["status"] == OK].drop(columns=["part", "status", "seed"])
    for budget, some in runs.groupby("budget"):
        table = some.drop(columns="budget").groupby(["table", "model"], sort=False).agg(_mean)
        ratios = table["better peer / GEM-FIX"] = table[list(PEERS)].min(axis=1) / table[OURS]
        sections[f"Relative error at {budget} evaluations"] = table
        verdict.append(
            f"At {budget} evaluations, sage-importance's better estimator has "
            f"{geometric_mean(ratios):.2g} times the error (at least {ratios.min():.2g})."
        )
    covered = session.run("Coverage", coverage).drop(columns=["part", "status"])
    sections["Coverage over fresh draws of the rows"] = covered.set_index(["table", "model"])
    shares = covered["coverage"]
    verdict.append(f"Intervals cover {shares.min():.0%} to {shares.max():.0%} of the true values.")
    sizes = TIMED[:1] if is_quick else TIMED
    timed = session.run("Time", [Unit({}, partial(_time, *s), s, [], SOURCES) for s in sizes])
    sections["CPU seconds by default"] = timed.drop(columns=["part", "status"]).set_index("table")
    return Report("The loss over a data set", verdict, METHOD, sections)


def _time(count: int, width: int, background: int) -> Record:
    X, network, calls = toys.normal(count, width), toys.small_network(width), []

    def model(rows: Floats) -> Floats:
        start, outputs = process_time(), network(rows)
        calls.append((len(rows), process_time() - start))
        return outputs

    y, start = network(X) + toys.normal(count), process_time()
    result = GemFix().explain_loss(model, X, y, background=X[:background])
    solved = process_time()
    result.graph  # noqa: B018  (found on first use)
    rows, in_model = np.sum(calls, axis=0)
    return {
        "table": f"{count:,} × {width}, {background:,} background rows",
        "evaluations": result.evaluations,
        "model rows": rows,
        "values": solved - start,
        "of which the model": in_model,
        "graph": process_time() - solved,
    }


def _mean(numbers: pd.Series) -> float:
    return geometric_mean(numbers) if numbers.all() else 0.0


@cache
def _case(table: str, kind: str, count: int, folder: Path | None) -> Case:
    features, target = models.prepared(table, folder)
    X, half = features.to_numpy(), len(features) // 2
    model, _ = models.train(kind, X[:half], target[:half])
    held, y, background = X[half:][:count], target[half:][:count], X[:BACKGROUND_ROWS]
    if not kind.endswith("probability"):
        return Case(model.predict, held, y, background, "squared_error")
    return Case(partial(_second_class, model), held, (y > 0).astype(int), background, "log_loss")


def _second_class(model: Any, rows: Floats) -> Floats:
    return model.predict_proba(rows)[:, 1]


def _truth(store: Path | None, build: Callable[[], Case], effort: int) -> Any:
    case = build()
    key = case.X, case.y, case.background, case.predict(case.X), effort
    return kept(store, key, partial(of_function, case.value, case.X.shape[1], effort))


def _contest(build: Callable[[], Case], truth: Callable[[], Any], budget: int, seed: int) -> Record:
    import sage

    case, reference = build(), truth()
    record = {"reference": reference.error}

    def measure(name: str, explain: Callable[[], Any]) -> None:
        case.rows, start = 0, process_time()
        record[name] = relative_error(explain().values, reference.values)
        record[f"{name} seconds"], record[f"{name} rows"] = process_time() - start, case.rows

    measure(OURS, partial(case.explain, slice(None), seed, budget, population=True))
    evaluations, batch = case.rows / BACKGROUND_ROWS, 64
    counts = {"n_permutations": evaluations / (case.X.shape[1] + 1), "n_samples": evaluations / 2}
    for name, (option, count) in zip(PEERS, counts.items(), strict=True):
        imputer = sage.MarginalImputer(case.__call__, case.background)
        loss = "cross entropy" if case.loss == "log_loss" else "mse"
        peer = getattr(sage, name)(imputer, loss, random_state=seed)
        options = {option: batch * int(np.ceil(count / batch)), "batch_size": batch}
        measure(name, partial(peer, case.X, case.y, detect_convergence=False, bar=False, **options))
    return record


def _coverage(build: Callable[[], Case], truth: Callable[[], Any], draws: int) -> Record:
    case, exact, scores = build(), truth().values, []
    for seed in range(draws):
        rows = np.random.default_rng(seed).integers(len(case.X), size=len(case.X))
        result = case.explain(rows, seed, BUDGETS[0])
        scores.append((result.values - exact)[result.std > 0] / result.std[result.std > 0])
    errors = np.abs(np.concatenate(scores))
    return {
        "coverage": np.mean(errors <= 1.96),
        "error / standard error": np.mean(errors**2) ** 0.5,
    }
