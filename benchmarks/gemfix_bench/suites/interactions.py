"""Pairs, listed terms and interaction indices against enumeration and shapiq's estimators."""

import numpy as np

from gemfix_bench import data, indices, pairs
from gemfix_bench.methods import OURS, all_methods
from gemfix_bench.report import Curves, Report, Section
from gemfix_bench.scores import complete, geometric_mean
from gemfix_bench.session import Session
from gemfix_bench.wording import counted, times_lower
from gemfix_plugins.games.coalitions import all_coalitions

TITLE = "Interactions"
_JUDGED = (
    "Means over the families: the pairs' relative error, which is 1 for zeros; the share of 95% "
    "intervals of k-SII that hold the truth; and, of the interactions in the default graph, the "
    "share with the true sign and the share of the strongest five that are in the true top ten."
)
_STABLE = "How many of the ten strongest pairs over the rows at 128 evaluations are so at 2,048."


def run(session: Session) -> Report:
    tables = {}
    for name in () if session.size == "quick" else data.GAMES:
        try:
            tables[name.replace("_", " ")] = data.game_table(name, session.data)
        except data.DataError as error:
            session.skip(name, {}, f"no data: {error}")
    tables = tables or {"square root of a sum": np.sqrt(all_coalitions(11) @ np.arange(1, 12))}
    budgets = session.pick(quick=[512], default=[128, 512], full=[128, 256, 512, 1000])
    seeds, methods = session.pick(quick=1, default=3, full=20), all_methods()
    runs = pairs.measure_pairs(session, tables, methods, budgets, seeds)
    if runs is None:
        return Report(TITLE, ["These games have no interactions to find."], "", {})

    finished = complete(runs, ["budget"]).rename(columns={"budget": "evaluations"})
    cells = finished.groupby(["evaluations", "family", "method"])["error"]
    errors = cells.agg(geometric_mean).unstack()
    peers = [name for name in errors if methods[name].backend is None]
    ratios = errors[peers].min(axis=1) / errors.get(OURS, np.nan)
    verdict = [
        f"At {budget:,} evaluations, over {counted(len(each), 'game')}, {OURS}'s error in the "
        f"pairwise values is {times_lower(geometric_mean(each))} the best peer's. The lowest ratio "
        f"is {each.min():.1f}."
        for budget, each in ratios.dropna().groupby("evaluations")
    ]
    method = (
        "Every method gets the same game and number of evaluations, and estimates each pair's "
        "Shapley interaction index. The truth is by enumeration, and the error is the relative L2 "
        f"error, as a geometric mean over {counted(seeds, 'seed')}. Each peer has the better of "
        "paired and unpaired sampling for each game and budget. GEM-FIX was tuned on the complete "
        "game tables."
    )
    sections = {
        "All games": Section(pairs.summary(runs), pairs.NOTE),
        "Error against evaluations": Section(
            Curves(finished, "evaluations", "error", spread="repeat")
        ),
        "Each game": Section(errors.assign(**{"times lower than the best peer": ratios})),
    }
    sections["Indices at their top order"] = Section(
        indices.errors(session, tables, session.pick(quick=1, default=2, full=10)),
        f"At {indices.BUDGET} evaluations, as geometric means over the games.",
    )
    judged = indices.reliability(session, tables, budgets, seeds)
    sections["Intervals and plots"] = Section(judged.groupby("evaluations").mean(), _JUDGED)
    sections["Intervals and plots in each family"] = Section(judged)
    if session.size != "quick":
        sections["Many rows"] = Section(indices.stability(session, 200), _STABLE)
    return Report(
        TITLE, verdict or ["There is no verdict: see what did not run."], method, sections
    )
