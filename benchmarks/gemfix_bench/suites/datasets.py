"""Many rows of a table with their interactions, through shap, beside shap's default."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gemfix_bench.reference import kept
from gemfix_bench.report import OK, Report
from gemfix_bench.scores import geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.clock import Timed, seconds_of
from gemfix_bench.timing.datasets import BACKGROUND_ROWS, KEPT_ASIDE, TUNED_ON, Job
from gemfix_bench.timing.race import Race
from gemfix_bench.timing.tables import HELD_OUT
from gemfix_bench.units import Record, Unit
from gemfix_bench.wording import times_lower
from gemfix_plugins.arrays import Floats

HEADLINE = "Boosting Pipeline, adult"
METHOD = """Rows are explained through shap.Explainer against 100 background rows. Times are CPU \
milliseconds per row on one thread, with the construction of the explainer. They leave out \
imports, compilation and the designs that a process works out once, except in the last table, \
which counts the designs. Errors are relative to exact values on the first rows, with a floor of \
0.001. shap's default is Permutation with 500 evaluations. It takes no text, so it gets a \
Pipeline's columns as codes, which its model decodes. The time to its error is read between two \
budgets, a factor of two apart. Terms include the graph, and follow the pairs."""


def run(session: Session) -> Report:
    rows, scored = session.pick(quick=(2, 1), default=(12, 4), full=(200, HELD_OUT))
    groups = {"tuned on": TUNED_ON, "kept aside": KEPT_ASIDE}
    jobs = {(group, name): job for group, named in groups.items() for name, job in named.items()}
    if session.size == "quick":
        jobs = {key: job for key, job in jobs.items() if key[1] == "LightGBM, breast cancer"}

    def unit(labels: Record, work: Callable[..., Record], job: Any, *sizes: int) -> Unit:
        measure = partial(work, partial(job, session.data), *sizes)
        return Unit(labels, measure, sizes, ["shap", "lightgbm"], SOURCES)

    compare = partial(_beside_shap, session.store)
    units = [
        unit({"group": g, "model": n}, compare, job, rows, scored) for (g, n), job in jobs.items()
    ]
    models = _finished(session.run("Models", units), ["group", "model"])
    means = models.groupby("group", sort=False).agg(geometric_mean)
    verdict = [
        f"Models {group}: at both defaults GEM-FIX is {mean['times as fast']:.1f} times as fast as "
        f"shap, and its error is {times_lower(mean['times lower error'])} shap's. Its time to "
        f"shap's error is {times_lower(mean['times sooner'])} shap's own."
        for group, mean in means.iterrows()
    ]
    name, job = (HEADLINE, TUNED_ON[HEADLINE]) if len(jobs) > 1 else next(iter(jobs.items()))
    count = session.pick(quick=2, default=100, full=1000)
    whole = session.run("A whole data set", [unit({"model": str(name)}, _whole_job, job, count)])
    sections = {"Means": means, "Models": models, "A whole data set": _finished(whole, ["model"])}
    return Report("Whole data sets", verdict, METHOD, sections)


def _finished(runs: pd.DataFrame, labels: list[str]) -> pd.DataFrame:
    return runs[runs["status"] == OK].drop(columns=["part", "status"]).set_index(labels)


def _ours(job: Job, model: Any, rows: slice, budget: int | None = None) -> Any:
    import shap

    background = job.table[HELD_OUT:][:BACKGROUND_ROWS]
    explainer = shap.Explainer(model, background, algorithm="gemfix", seed=0)
    return explainer(job.table[rows], max_evals=budget or "auto", silent=True)


def _shaps(job: Job, rows: slice) -> Floats:
    import shap

    background = job.codes[HELD_OUT:][:BACKGROUND_ROWS]
    explainer = shap.Explainer(lambda x: job.predict(job.decode(x)), background, seed=0)
    return explainer(job.codes[rows], silent=True).values


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    found = []
    seconds = seconds_of(lambda: found.append(work()))
    return found[0], seconds


def _terms(explanation: Any) -> list[Any]:
    return [(result.interactions, result.graph) for result in explanation.result]


def _beside_shap(store: Path | None, build: Callable[[], Job], count: int, scored: int) -> Record:
    job, rows = build(), slice(count)
    background = job.codes[HELD_OUT:][:BACKGROUND_ROWS]
    key = (background, job.predict(job.decode(background)).astype(np.float32))
    exact = [
        kept(store, (key, row), partial(job.exact, row, background)) for row in job.codes[:scored]
    ]
    per_row = 1e3 / count

    def error(values: Floats) -> float:
        return geometric_mean(map(relative_error, values, exact))

    def warm(budget: int | None) -> None:
        """A model that costs nothing lets this process work out the designs that the rows need."""
        noise = np.random.default_rng(0).normal(size=job.codes.shape[1])
        coded = job._replace(table=job.codes)
        _ours(coded, lambda x: np.sin(x @ noise), rows, budget).interaction_values  # noqa: B018

    _shaps(job, slice(1))
    values, shaps_seconds = _timed(partial(_shaps, job, rows))
    target = error(values)
    warm(None)
    explanation, seconds = _timed(partial(_ours, job, job.predict, rows))
    record = {
        "features": job.codes.shape[1],
        "shap, ms": per_row * shaps_seconds,
        "shap's error": target,
        "times as fast": shaps_seconds / seconds,
        "times lower error": target / error(explanation.values),
        "pairs, ms": per_row * seconds_of(lambda: explanation.interaction_values),
        "terms, ms": per_row * seconds_of(partial(_terms, explanation)),
    }
    for budget in (128, 512):
        warm(budget)
        model = Timed(job.predict)
        explanation, seconds = _timed(partial(_ours, job, model, rows, budget))
        record[f"outside the model at {budget}, ms"] = per_row * (seconds - model.seconds)
        record[f"error at {budget}"] = error(explanation.values)

    def runner(budget: int, which: slice) -> Floats:
        """Rows are quick at these budgets, so more of them share the explainer's construction."""
        return _ours(job, job.predict, slice(*which.indices(2 * count)), budget).values

    race = Race(runner, {}, 8 * 64, np.array(exact))  # its first lap has 64 evaluations
    for budget in (16, 32, 64):
        warm(budget)
    lap = race.of_ours(target)
    return record | {
        "its evaluations": lap.budget,
        "times sooner": shaps_seconds / count / lap.seconds,
    }


def _whole_job(build: Callable[[], Job], count: int) -> Record:
    job, rows = build(), slice(-count, None)
    _shaps(job, slice(1))
    explanation, seconds = _timed(partial(_ours, job, job.predict, rows))
    return {
        "rows": count,
        "shap's values, s": seconds_of(partial(_shaps, job, rows)),
        "values, s": seconds,
        "pairs, s": seconds_of(lambda: explanation.interaction_values),
        "graph, s": seconds_of(lambda: explanation.graph),
    }
