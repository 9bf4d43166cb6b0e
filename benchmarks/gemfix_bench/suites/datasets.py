"""Many rows of a table with their interactions, through shap, beside shap's default."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from gemfix_bench.reference import kept
from gemfix_bench.report import OK, Report
from gemfix_bench.scores import FLOOR, geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.clock import Timed, seconds_of
from gemfix_bench.timing.datasets import BACKGROUND_ROWS, KEPT_ASIDE, TUNED_ON, Job
from gemfix_bench.timing.race import Race
from gemfix_bench.timing.tables import HELD_OUT
from gemfix_bench.units import Record, Unit
from gemfix_bench.wording import times_lower
from gemfix_plugins.arrays import Floats

BACKGROUNDS = {"whole table": None, "100 rows": BACKGROUND_ROWS}
METHOD = """Rows are explained through shap.Explainer, with the model behind a function. Times \
are CPU milliseconds per row on one thread, with the construction of the explainer, and without \
imports and compilation. shap's time is measured on the scored rows, since it treats each alike. \
Errors are relative to the true values for the background that was passed, with a floor of 0.001. \
shap's default keeps 100 rows of it, and is Permutation with 500 evaluations, or exact for up to \
ten features. It takes no text, so it gets a Pipeline's columns as codes, which its model decodes. \
The time to its error is read between two budgets, a factor of two apart. Terms include the graph, \
and follow the pairs."""


def run(session: Session) -> Report:
    rows, scored = session.pick(quick=(2, 1), default=(200, 8), full=(1000, HELD_OUT))
    groups = {"tuned on": TUNED_ON, "kept aside": KEPT_ASIDE}
    jobs = {(group, name): job for group, named in groups.items() for name, job in named.items()}
    if session.size == "quick":
        jobs = {key: job for key, job in jobs.items() if key[1] == "Network, breast cancer"}
    units = [
        Unit(
            {"background": background, "group": group, "model": name},
            partial(_beside_shap, session.store, partial(job, session.data), size, rows, scored),
            (rows, scored),
            ["shap", "lightgbm"],
            SOURCES,
        )
        for background, size in BACKGROUNDS.items()
        for (group, name), job in jobs.items()
    ]
    runs = session.run("Models", units)
    models = runs[runs["status"] == OK].drop(columns=["part", "status"])
    models = models.set_index(["background", "group", "model"])
    means = models.groupby("background", sort=False).agg(_mean)
    verdict = [
        f"Against the {background}: at both defaults GEM-FIX is {mean['times as fast']:.1f} times "
        f"as fast as shap, and its error is {times_lower(mean['times lower error'])} shap's. Its "
        f"time to shap's error is {times_lower(mean['times sooner'])} shap's own."
        for background, mean in means.iterrows()
    ]
    by_group = models.groupby(["background", "group"], sort=False).agg(_mean)
    sections = {"Means": means, "Means by group": by_group, "Models": models}
    return Report("Whole data sets", verdict, METHOD, sections)


def _mean(figures: pd.Series) -> float:
    return geometric_mean(figures.dropna())


def _ours(job: Job, model: Any, size: int | None, budget: Any, rows: slice) -> Any:
    import shap

    explainer = shap.Explainer(model, job.table[HELD_OUT:][:size], algorithm="gemfix", seed=0)
    return explainer(job.table[rows], max_evals=budget, silent=True)


def _shaps(job: Job, background: Floats, rows: slice) -> Floats:
    import shap

    explainer = shap.Explainer(lambda x: job.predict(job.decode(x)), background, seed=0)
    return explainer(job.codes[rows], silent=True).values


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    found = []
    seconds = seconds_of(lambda: found.append(work()))
    return found[0], seconds


def _beside_shap(
    store: Path | None, build: Callable[[], Job], size: int | None, count: int, scored: int
) -> Record:
    job = build()
    background, model = job.codes[HELD_OUT:][:size], Timed(job.predict)
    key = (background, job.predict(job.decode(background)).astype(np.float32))
    exact = [
        kept(store, (key, row), partial(job.exact, row, background)) for row in job.codes[:scored]
    ]

    def error(values: Floats) -> float:
        return geometric_mean(map(relative_error, values, exact))

    def runner(budget: int, which: slice) -> Floats:
        return _ours(job, job.predict, size, budget, slice(*which.indices(count))).values

    _shaps(job, background, slice(1))
    values, shaps_seconds = _timed(partial(_shaps, job, background, slice(scored)))
    target, shaps_seconds = error(values), shaps_seconds / scored
    explanation, seconds = _timed(partial(_ours, job, model, size, "auto", slice(count)))
    some = explanation[:scored]
    record = {
        "features": job.codes.shape[1],
        "rows": len(background),
        "shap, ms": 1e3 * shaps_seconds,
        "shap's error": target,
        "times as fast": shaps_seconds / seconds * count,
        "times lower error": target / error(explanation.values),
        "outside the model, ms": 1e3 * (seconds - model.seconds) / count,
        "pairs, ms": 1e3 * seconds_of(lambda: some.interaction_values) / scored,
        "terms, ms": 1e3 * seconds_of(lambda: [row.graph for row in some.result]) / scored,
        "saved, kB": _saved_bytes(some.result) / 1e3 / scored,
    }
    if target <= FLOOR * 1.001:  # both enumerate, so there is no error to reach
        return record | {"times lower error": np.nan}
    race = Race(runner, {}, 8 * 32, np.array(exact), fewest_evaluations=4)  # from 32 evaluations
    lap = race.of_ours(target)
    return record | {"its evaluations": lap.budget, "times sooner": shaps_seconds / lap.seconds}


def _saved_bytes(results: Any) -> int:
    with TemporaryDirectory() as folder:
        results.save(path := Path(folder, "rows"))
        return path.stat().st_size
