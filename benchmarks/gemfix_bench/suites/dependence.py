"""Conditional removal against its closed form, and against shapiq's Gaussian copula imputer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from time import process_time
from typing import Any

import numpy as np
import pandas as pd
import shap
from scipy.special import ndtr
from sklearn.ensemble import GradientBoostingRegressor

from gemfix_bench import data
from gemfix_bench.reference import kept
from gemfix_bench.report import OK, Report
from gemfix_bench.scores import geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.paths import toys
from gemfix_bench.units import Record, Unit
from gemfix_plugins import Conditional
from gemfix_plugins.arrays import Floats

TABLE_ROWS, EVALUATIONS, UNITS = 5000, 128, 8
OURS = "GEM-FIX"
ESTIMATORS = {
    "KernelSHAP": {"pairing_trick": True},
    "kADDSHAP": {"pairing_trick": True},
    "SVARM": {},
    "PermutationSamplingSV": {},
}
DRAWS = (100, 16)  # shapiq's default, and fewer, which buy more coalitions
TIMED = ((500, 6, 0), (5000, 30, 0), (5000, 100, 0), (50_000, 6, 8), (1_000_000, 20, 0))
METHOD = f"""Tables of {TABLE_ROWS:,} Gaussian rows, whose columns form a chain (correlation 0.8 \
between neighbours) or share three factors. The models are linear, or networks of {UNITS} probit \
units, whose conditional means have a closed form. The truth averages that over many orders of the \
features, under the table's own mean and covariance; "population" uses those that it was drawn \
from. Against shapiq, GEM-FIX gets {EVALUATIONS} evaluations, and shapiq as many model rows, \
GEM-FIX's one-off rows included. "Best" is chosen after the fact for each table. Means are \
geometric."""


@dataclass
class Case:
    """A table, a model that counts its rows, and the rows to explain."""

    structure: str
    width: int
    model: str
    n_examples: int
    rows: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        rng, places = np.random.default_rng(self.width), np.arange(self.width)
        self.covariance = 0.8 ** np.abs(places - places[:, None])
        if self.structure == "factors":
            loadings = rng.normal(size=(self.width, 3)) / np.sqrt(3)
            self.covariance = loadings @ loadings.T + np.eye(self.width)
        self.slopes = rng.normal(size=(self.width, UNITS)) / np.sqrt(self.width)
        self.heights = rng.normal(size=UNITS)
        cells = rng.normal(size=(TABLE_ROWS + self.n_examples, self.width))
        cells = cells @ np.linalg.cholesky(self.covariance).T
        self.table, self.examples = cells[:TABLE_ROWS], cells[TABLE_ROWS:]

    @property
    def labels(self) -> dict[str, Any]:
        return {"model": self.model, "structure": self.structure, "features": self.width}

    def __call__(self, rows: Floats) -> Floats:
        self.rows += len(rows)
        return self._mean(rows @ self.slopes, 0.0)

    def _mean(self, means: Floats, variances: Floats | float) -> Floats:
        """The model's mean if its units' inputs are normal."""
        is_linear = self.model == "linear"
        return (means if is_linear else ndtr(means / np.sqrt(1 + variances))) @ self.heights

    def truth(self, mean: Floats, covariance: Floats, orders: int) -> Floats:
        """In each order, a feature reveals one more innovation of the Cholesky factor."""
        rng, values = np.random.default_rng(0), np.zeros(self.examples.shape)
        for drawn in (rng.permutation(self.width) for _ in range(orders // 2)):
            for order in (drawn, drawn[::-1]):
                factor = np.linalg.cholesky(covariance[np.ix_(order, order)])
                innovations = np.linalg.solve(factor, (self.examples - mean)[:, order].T).T
                loadings = np.vstack([np.zeros(UNITS), factor.T @ self.slopes[order]])
                steps = np.pad(innovations, [(0, 0), (1, 0)])[..., None] * loadings
                variances = (loadings**2).sum(0) - (loadings**2).cumsum(0)
                means = mean @ self.slopes + steps.cumsum(1)
                values[:, order] += np.diff(self._mean(means, variances))
        return values / orders


def run(session: Session) -> Report:
    n_examples, orders = session.pick(quick=(1, 200), default=(4, 20_000), full=(16, 100_000))
    widths = session.pick(quick=(12,), default=(12, 20, 30), full=(12, 16, 20, 30))
    draws = DRAWS[:1] if session.size == "quick" else DRAWS
    exact, contest = [], []
    for model, structure, width in product(("linear", "network"), ("chain", "factors"), widths):
        case, setting = Case(structure, width, model, n_examples), (n_examples, orders)
        truth = partial(_truth, session, case, orders)
        if model == "linear":
            work = partial(_by_default, case, truth)
            exact.append(Unit(case.labels, work, setting, ["shap"], SOURCES))
        work = partial(_score, case, truth, partial(_ours, case, EVALUATIONS))
        contest.append(Unit(case.labels | {"method": OURS}, work, setting, ["shap"], SOURCES))
        for name, count in product(ESTIMATORS, draws):
            work = partial(_score, case, truth, partial(_shapiq, case, name, count))
            labels = case.labels | {"method": name, "draws": count}
            contest.append(Unit(labels, work, setting, ["shapiq"]))

    closed = session.run("The closed form", exact).drop(columns=["part", "status", "model"])
    closed = closed.set_index(["structure", "features"])
    verdict = [
        f"By default, linear models are within {closed['error'].max():.1%} of the closed form, and "
        f"within {closed['population'].max():.1%} of the population's."
    ]
    sections, runs = {"Linear models, by default": closed}, session.run("shapiq", contest)
    runs = runs[runs["status"] == OK].set_index(["model", "structure", "features"])
    for count, peers in runs.groupby("draws", sort=False):
        best = peers.sort_values("error").groupby(level=[0, 1, 2]).head(1).sort_index()
        table = _beside(runs[runs["method"] == OURS], best)
        sections[f"shapiq's best estimator, with {count:.0f} draws"] = table
        errors, times = table["error ratio"], table["time ratio"]
        verdict.append(
            f"With {count:.0f} draws, shapiq's best has {geometric_mean(errors):.2g} times the "
            f"error of GEM-FIX (at least {errors.min():.2g}), in {geometric_mean(times):.2g} times "
            f"its time (at least {times.min():.2g})."
        )
    sizes = TIMED[:1] if session.size == "quick" else TIMED
    timed = session.run("Time", [Unit({}, partial(_time, *s), s, ["shap"], SOURCES) for s in sizes])
    sections["CPU seconds by default"] = timed.drop(columns=["part", "status"]).set_index("table")
    if session.size != "quick":
        unit = Unit({}, partial(_bikes, session), n_examples, ["shap"], SOURCES)
        bikes = session.run("Bikes", [unit]).drop(columns=["part", "status"])
        sections["Mean absolute values of a bike model without atemp"] = bikes.set_index("removal")
    return Report("Conditional removal", verdict, METHOD, sections)


def _beside(ours: pd.DataFrame, best: pd.DataFrame) -> pd.DataFrame:
    table = best[["method", "error", "seconds"]].join(
        ours[["error", "seconds", "rows"]].add_prefix(f"{OURS} ")
    )
    table["error ratio"] = table["error"] / table[f"{OURS} error"]
    table["time ratio"] = table["seconds"] / table[f"{OURS} seconds"]
    return table


def _time(count: int, numbers: int, categories: int) -> Record:
    """The first row pays for the fit. The model costs next to nothing."""
    X = pd.DataFrame(toys.normal(count, numbers + categories).cumsum(1))
    for column in X.columns[numbers:]:
        X[column] = pd.qcut(X[column], 8, list("abcdefgh"))
    network, record = toys.small_network(numbers), {}
    for removal, masker in {"conditional": Conditional(X), "marginal": X}.items():
        explainer = shap.Explainer(
            lambda rows: network(rows.iloc[:, :numbers].to_numpy()), masker, algorithm="gemfix"
        )
        for row, which in enumerate(("first", "next")):
            start = process_time()
            explainer(X.iloc[[row]], silent=True)
            record[f"{removal}, {which} row"] = process_time() - start
    return {"table": f"{count:,} rows, {numbers} numbers, {categories} categorical", **record}


def _bikes(session: Session) -> list[Record]:
    """The model never reads `atemp`, which is correlated 0.99 with `temp`."""
    X, y = data.supervised("bike_day", session.data)
    used = X.columns != "atemp"
    trees = GradientBoostingRegressor(random_state=0).fit(X.to_numpy()[:, used], y)
    records: list[Record] = []
    for removal, masker in {"marginal": X, "conditional": Conditional(X)}.items():
        explainer = shap.Explainer(
            lambda rows: trees.predict(rows.to_numpy()[:, used]), masker, algorithm="gemfix"
        )
        sizes = np.abs(explainer(X[::20], max_evals=EVALUATIONS, silent=True).values).mean(0)
        records.append({"removal": removal, **dict(zip(X.columns, sizes, strict=True))})
    return records


def _truth(session: Session, case: Case, orders: int, *, population: bool = False) -> Floats:
    moments = case.table.mean(0), np.cov(case.table.T, bias=True)
    mean, covariance = (np.zeros(case.width), case.covariance) if population else moments
    key = case.model, case.slopes, case.examples, covariance, orders
    return kept(session.store, key, partial(case.truth, mean, covariance, orders))


def _error(values: Floats, truth: Floats) -> float:
    return geometric_mean(map(relative_error, values, truth))


def _by_default(case: Case, truth: Callable[..., Floats]) -> Record:
    values = _ours(case, "auto")
    return {
        "error": _error(values, truth()),
        "population": _error(values, truth(population=True)),
        "between the two truths": _error(truth(), truth(population=True)),
    }


def _score(case: Case, truth: Callable[[], Floats], explain: Callable[[], Floats]) -> Record:
    case.rows, start = 0, process_time()
    values = explain()
    spent = {"seconds": (process_time() - start) / len(values), "rows": case.rows / len(values)}
    return {"error": _error(values, truth()), **spent}


def _ours(case: Case, evaluations: Any) -> Floats:
    explainer = shap.Explainer(case.__call__, Conditional(case.table), algorithm="gemfix")
    return explainer(case.examples, max_evals=evaluations, silent=True).values


def _shapiq(case: Case, name: str, draws: int) -> Floats:
    from shapiq import approximator
    from shapiq.imputer import GaussianCopulaImputer

    # The table is predicted once, and the check for a changed model takes under 2,000 rows.
    rows = EVALUATIONS * Conditional.sample_size + (TABLE_ROWS + 2000) // case.n_examples
    imputer = GaussianCopulaImputer(case.__call__, case.table, sample_size=draws, random_state=0)
    values = []
    for seed, example in enumerate(case.examples):
        estimator = getattr(approximator, name)(n=case.width, random_state=seed, **ESTIMATORS[name])
        found = estimator.approximate(-(-rows // draws), imputer.fit(example))
        values.append(found.get_n_order_values(1))
    return np.array(values)
