"""The studies and timings of the GBEx paper, and the comparison that it leaves to future work."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

from gemfix_bench import cases
from gemfix_bench.measure import measure
from gemfix_bench.methods import KERNEL_SHAP, backend_method
from gemfix_bench.report import Curves, Report, Section
from gemfix_bench.scores import at_best, geometric_mean, removal, score
from gemfix_bench.session import Session
from gemfix_bench.suites._forests import Forests, forests
from gemfix_bench.suites._paper import by_method, finished, named, standings
from gemfix_bench.timing.clock import seconds_of
from gemfix_bench.units import Record, Unit
from gemfix_plugins import GBEx

METHODS = {"GBEx": "smooth", "GBEx as printed": "paper"}
BUDGET = 64
Case = tuple[pd.DataFrame, Any]


def run(session: Session) -> Report:
    rows = session.pick(
        quick=[500, 1000],
        default=[15_000, 30_000, 60_000, 120_000, 240_000],
        full=list(range(15_000, 240_001, 15_000)),
    )
    clusters = session.pick(quick=[5, 10], default=[5, 10, 15, 30, 60], full=list(range(5, 61, 5)))
    bikes, heart = cases.bikes(session.data), cases.heart(session.data)
    colours, classifier = cases.skin(session.data)
    skin = colours[: rows[-1]], classifier

    def study(title: str, work: Callable, case: Case, *settings: Record) -> pd.DataFrame:
        units = [
            Unit(
                {"method": name, "study": title, **setting},
                partial(work, *case, GBEx(method=method, progress=False), **setting),
                inputs=case[0],
                sources=["gemfix_plugins", cases.__name__],
            )
            for name, method in METHODS.items()
            for setting in settings or [{}]
        ]
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return session.run(title, units)

    days = study("Bike rentals", _with_and_without_edges, bikes)
    bike_shares, heart_shares = study("Bikes", _shares, bikes), study("Heart", _shares, heart)
    support = study("Skin", _support, skin, *({"clusters": k} for k in clusters[:3]))
    by_rows = study("Rows", _time, skin, *({"rows": n, "clusters": 5} for n in rows))
    by_clusters = study(
        "Clusters", _time, skin, *({"rows": rows[1], "clusters": k} for k in clusters)
    )
    powers = pd.DataFrame(
        {"rows": _power(by_rows, "rows"), "clusters": _power(by_clusters, "clusters")}
    )
    problems = forests(session)
    local = _against_local_methods(session, problems)
    return Report(
        "The GBEx paper",
        [
            f"{name}: its time grows as rows to the power {power['rows']:.1f}, and as clusters to "
            f"the power {power['clusters']:.1f}."
            for name, power in powers.iterrows()
        ]
        + standings(by_method(local, "change", "table"), "change under feature removal", METHODS),
        "The bike, skin and heart studies fit GBEx to a network, a network and a forest. Timings "
        f"use logged predictions. For the comparison, LIME and KernelSHAP get {BUDGET} evaluations "
        f"a row, and GBEx is fitted to the background. {problems.description}",
        {
            "Bike rentals with and without edges": days.set_index("method").iloc[:, 3:].T,
            "Bike rentals: shares of the nodes": by_method(bike_shares, "share", "feature").T,
            "Heart disease: shares of the nodes": by_method(heart_shares, "share", "feature").T,
            "Skin: support of red in log-odds, by number of clusters": Curves(
                support, "red", "effect", by="clusters", panels="method", log=""
            ),
            "Seconds against rows": Curves(by_rows, "rows", "seconds"),
            f"Seconds against clusters, on {rows[1]:,} rows": Curves(
                by_clusters, "clusters", "seconds"
            ),
            "Power by which the time grows": powers,
            "Against LIME and KernelSHAP": Section(
                _summary(local),
                "Error and rank correlation are against exact Shapley values, at which LIME does "
                "not aim. Change is the output's mean move, in standard deviations of the target, "
                "as the least important features are removed. Seconds include GBEx's fit.",
            ),
        },
    )


def _with_and_without_edges(X: pd.DataFrame, model: Any, g: GBEx) -> Record:
    days = pd.DataFrame(
        {
            "network": day.prediction,
            "with edges": day.prediction - day.residual,
            "without edges": day.base_value + pd.Series(day.node_values).sum(),
        }
        for day in g.fit(X, model).explain_all(X)
    ).set_index(X.index)
    gaps = days.drop(columns="network").sub(days["network"], axis=0).abs()
    return {
        "fidelity": g.fidelity,
        **days.loc[cases.CHRISTMAS_EVE].add_prefix(f"{cases.CHRISTMAS_EVE}, "),
        **gaps.mean().add_prefix("mean gap, "),
        "share of days that edges bring closer": (
            gaps["with edges"] < gaps["without edges"]
        ).mean(),
    }


def _shares(X: pd.DataFrame, model: Any, g: GBEx) -> list[Record]:
    nodes = pd.Series(dict(g.fit(X, model).graph.nodes(data="value"))).sort_values(ascending=False)
    return [{"feature": name, "share": value / nodes.sum()} for name, value in nodes.items()]


def _support(X: pd.DataFrame, model: Any, g: GBEx, clusters: int) -> list[Record]:
    ranges = g.set_params(n_clusters=clusters).fit(X, model).output("skin").support("R")
    medians = X["R"].quantile(ranges["share"].cumsum() - ranges["share"] / 2)
    return ranges.assign(red=medians.to_numpy()).to_dict("records")


def _time(X: pd.DataFrame, model: Any, g: GBEx, rows: int, clusters: int) -> Record:
    g.set_params(n_clusters=clusters, max_rows=rows)
    return {"seconds": seconds_of(partial(g.fit, X[:rows], model.predict_proba(X[:rows])))}


def _power(runs: pd.DataFrame, size: str) -> pd.Series:
    """The slope of each method's time on logarithmic axes."""
    seconds = np.log(by_method(runs, "seconds", size))
    return seconds.apply(lambda row: np.polyfit(np.log(list(row.index)), row, 1)[0], axis=1)


def _against_local_methods(session: Session, problem_set: Forests) -> pd.DataFrame:
    ours = {name: backend_method(GBEx(method=m, progress=False)) for name, m in METHODS.items()}
    methods = ours | named(["LIME", KERNEL_SHAP])
    runs = score(
        measure(session, "Forests", problem_set.problems, methods, [BUDGET], 1), problem_set.truths
    )
    runs = at_best(runs, ["table"])
    problems = {problem.key: problem for problem in problem_set.problems}
    for at, key, values in finished(runs, "values")[["problem", "values"]].itertuples():
        outputs = removal(problems[key], values)
        runs.loc[at, "change"] = np.abs(outputs[1:-1] - outputs[0]).mean()
        runs.loc[at, "ranks"] = spearmanr(np.abs(values), np.abs(problem_set.truths[key])).statistic
        runs.loc[at, "model rows"] = runs["spent"][at] * BUDGET * problems[key].rows_per_evaluation
    runs.loc[runs["method"] == "LIME", "error"] = np.nan
    return runs


def _summary(runs: pd.DataFrame) -> pd.DataFrame:
    means = dict.fromkeys(["ranks", "change", "model rows", "one_off", "seconds"], "mean")
    table = (
        finished(runs, *means).groupby("method", sort=False).agg({"error": geometric_mean} | means)
    )
    return table.rename(columns={"ranks": "rank correlation", "one_off": "model rows, once"})
