"""Every method on the same problems: the scores, the charts, and a verdict in plain words."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gemfix_bench import pairs
from gemfix_bench.families import ProblemSet
from gemfix_bench.measure import measure
from gemfix_bench.methods import KERNEL_SHAP, Method
from gemfix_bench.problems import Problem
from gemfix_bench.report import OK, Curves, Section, Sections
from gemfix_bench.scores import FLOOR, at_floor, complete, geometric_mean, removal, score
from gemfix_bench.session import Session
from gemfix_plugins.arrays import Floats

RULES = (
    "Every method gets the same model, background and ceiling on model rows; an evaluation is one "
    "model row per background row. Most baselines see only the mean over the background. GEM-FIX, "
    "Sampling SHAP and the methods marked “per row” give different rows different coalitions. The "
    "error is the L2 distance from the true Shapley values as a share of their length, floored at "
    f"{FLOOR:g}, and pooled by geometric mean."
)
_SPREAD = "Bands run from the best seed's mean to the worst's."
_SHOWN_FEATURES = 8


def overview(
    session: Session,
    problem_set: ProblemSet,
    methods: Mapping[str, Method],
    budgets: Sequence[int],
    seeds: int,
) -> tuple[list[str], Sections]:
    """The verdict is about the first of `methods`, at a budget short of every coalition."""
    coalitions = 2 ** max(int(problem.game.active.sum()) for problem in problem_set.problems)
    short = [budget for budget in sorted(budgets) if budget < coalitions] or [min(budgets)]
    budget = short[len(short) // 2]
    runs = measure(
        session, "Every method", problem_set.problems, methods, budgets, seeds, slow_at=budget
    )
    score(runs, problem_set.truths)
    comparable = complete(runs, ["budget"]).copy()
    rough = [name for name, method in methods.items() if not method.shapley]
    for frame in (runs, comparable):
        frame.loc[frame["method"].isin(rough), "error"] = np.nan
    errors = _by_budget(comparable, "error", geometric_mean)
    lines = comparable.rename(columns={"budget": "evaluations", "seconds": "CPU seconds per row"})
    aside = f" {' and '.join(rough)} do not aim at Shapley values." if rough else ""
    return _verdict(comparable, methods, budget, coalitions), {
        f"Every method at {budget:,} evaluations": Section(
            _scoreboard(runs[runs["budget"] == budget], comparable, problem_set.truths),
            "Coverage is the share of 95% intervals that hold the truth. Rank agreement is "
            "Spearman's, between the sizes of the values and of the true ones. One-off rows are "
            f"beyond the ceiling, for a fit that all rows can share; its time is counted.{aside}",
        ),
        "Error against evaluations": Section(
            Curves(lines, "evaluations", "error", spread="repeat"), f"Lower is better. {_SPREAD}"
        ),
        "Error against time": Section(
            Curves(lines, "CPU seconds per row", "error", spread="repeat", along="evaluations"),
            f"A point for each budget, with the model's own time. {_SPREAD}",
        ),
        "Interactions": _interactions(session, problem_set, methods, budget, seeds),
        "Feature removal": _removal(problem_set, comparable[comparable["budget"] == budget]),
        "One prediction by every method": _side_by_side(
            problem_set, runs[runs["budget"] == budget]
        ),
        "Error": Section(
            errors.loc[errors.mean(axis=1).sort_values().index],
            "By evaluations. A dash: it did not finish every problem.",
        ),
        "Share of the allowed model rows used": Section(
            _by_budget(runs, "spent", "max"), "The most in any run, by evaluations."
        ),
    }


def _by_budget(runs: pd.DataFrame, column: str, pooling: object) -> pd.DataFrame:
    return runs.dropna(subset=column).groupby(["method", "budget"])[column].agg(pooling).unstack()


def _verdict(
    runs: pd.DataFrame, methods: Mapping[str, Method], budget: int, coalitions: int
) -> list[str]:
    ours, runs = next(iter(methods)), runs.dropna(subset="error")
    peers = runs["method"].map(lambda name: methods[name].backend is None).astype(bool)
    errors = _by_budget(runs, "error", geometric_mean)
    sentences = {}
    for each in errors:
        own, others = errors[each].get(ours), errors[each][runs["method"][peers].unique()].dropna()
        if pd.isna(own) or others.empty:
            continue
        against = f"that of the best baseline, {others.idxmin()}"
        if at_floor(own) and at_floor(others.min()):
            finding = f"{ours} and {others.idxmin()} are both within {FLOOR:g} of the truth"
        else:
            size = f"{'at most ' * bool(at_floor(own))}{own:.2g}"
            finding = f"{ours}'s error is {size}: {_times(others.min() / own)} {against}"
            if KERNEL_SHAP in others and others.idxmin() != KERNEL_SHAP:
                finding += f", and {_times(others[KERNEL_SHAP] / own)} {KERNEL_SHAP}'s"
        enough = " enough for every coalition," if each >= coalitions else ""
        sentences[each] = f"At {each:,} evaluations,{enough} {finding}."
    if budget not in sentences:
        return [f"There is no verdict: {ours}, or every baseline, has runs that did not finish."]
    runs, peers = runs[runs["budget"] == budget], peers[runs["budget"] == budget]
    each_row = runs.groupby(["problem", "method"])["error"].agg(geometric_mean).unstack()
    lost = (each_row[ours] > each_row[runs["method"][peers].unique()].min(axis=1)).sum()
    seconds = runs.groupby("method")["seconds"].agg(geometric_mean)
    best = errors[budget][runs["method"][peers].unique()].idxmin()
    return [
        sentences.pop(budget),
        f"At that budget it takes {seconds[ours]:.2g} CPU seconds a row against {best}'s "
        f"{seconds[best]:.2g}. Rows on which some baseline is more accurate: {lost} of "
        f"{len(each_row)}.",
        *sentences.values(),
    ]


def _times(ratio: float) -> str:
    if 1 / 1.05 < ratio < 1.05:
        return "level with"
    return f"{ratio:,.1f} times lower than" if ratio > 1 else f"{1 / ratio:,.1f} times higher than"


def _scoreboard(
    runs: pd.DataFrame, comparable: pd.DataFrame, truths: Mapping[str, Floats]
) -> pd.DataFrame:
    """Every method has a row, and one without scores says why."""
    done = comparable[comparable.index.isin(runs.index)]
    agreement = [
        _rank_agreement(values, truths[key]) for key, values in done[["problem", "values"]].values
    ]
    scores = {
        "error": ("error", geometric_mean),
        "worst error": ("error", "max"),
        "coverage": ("coverage", "mean"),
        "rank agreement": ("agreement", "mean"),
        "CPU seconds per row": ("seconds", geometric_mean),
        "one-off model rows": ("one_off", "max"),
    }
    board = done.assign(agreement=agreement).groupby("method").agg(**scores)
    board = board.reindex(runs["method"].unique()).rename_axis("method").astype(float)
    notes = runs[runs["status"] != OK].groupby("method")["status"].first().reindex(board.index)
    notes = notes.mask(notes.isna() & ~board.index.isin(done["method"]), "slow, so run only once")
    return board.assign(note=notes.fillna("")).sort_values(["error", "note"])


def _rank_agreement(values: list[float], exact: Floats) -> float:
    sizes = pd.DataFrame({"found": values, "exact": exact}).abs()
    return sizes[sizes.any(axis=1)].corr("spearman").iloc[0, 1]


def _interactions(
    session: Session,
    problem_set: ProblemSet,
    methods: Mapping[str, Method],
    budget: int,
    seeds: int,
) -> Section:
    first = problem_set.problems[0]
    tables = {_name(first): pairs.among_leaders(first, problem_set.truths[first.key])}
    runs = pairs.measure_pairs(session, tables, methods, [budget], seeds)
    game = (
        f"The game of the {min(first.game.active.sum(), pairs.MOST_PLAYERS)} most important "
        f"features of {_name(first)}, with any others kept present,"
    )
    if runs is None:
        return Section(pd.DataFrame(), f"{game} has no interactions to find.")
    note = f"{game} is enumerated for the truth. Methods get {budget:,} evaluations. {pairs.NOTE}"
    return Section(pairs.summary(runs).droplevel(0), note)


def _removal(problem_set: ProblemSet, runs: pd.DataFrame) -> Section:
    shares, points = np.linspace(0, 1, 11), []
    for problem in problem_set.problems:
        exact = problem_set.truths[problem.key]
        own = runs[runs["problem"] == problem.key].groupby("method", sort=False)["values"].first()
        idle = (~problem.game.active).sum()
        counts = idle + np.rint(shares * (len(exact) - idle)).astype(int)
        for name, values in {**own, "True values": exact}.items():
            outputs = removal(problem, values * problem.game.active, counts)
            changes = np.abs(outputs - outputs[0]) / (np.linalg.norm(exact) or 1)
            points += [(name, *point) for point in zip(shares, changes, strict=True)]
    x, y = "share of features removed", "change in the output"
    return Section(
        Curves(pd.DataFrame(points, columns=["method", x, y]), x, y, log=""),
        "Features leave in each method's order, the least important first, so a good order stays "
        "low for longer. The change is absolute, as a share of the true values' length.",
    )


def _side_by_side(problem_set: ProblemSet, runs: pd.DataFrame) -> Section:
    problem = problem_set.problems[0]
    exact, own = problem_set.truths[problem.key], runs[runs["problem"] == problem.key]
    own = own.drop_duplicates("method").dropna(subset="values").sort_values("error")
    shown = np.argsort(-np.abs(exact), kind="stable")[:_SHOWN_FEATURES]
    labels = [
        name if np.isnan(error) else f"{name} ({error:.2g})"
        for name, error in own[["method", "error"]].values
    ]
    table = pd.DataFrame(
        np.array([exact, *own["values"]])[:, shown],
        pd.Index(["True values", *labels], name="method (error)"),
        [str(problem.game.names[player]) for player in shown],
    )
    note = f"The {len(shown)} largest of the {len(exact)} values of {_name(problem)}, for one seed."
    return Section(table, note, shaded=True)


def _name(problem: Problem) -> str:
    family = problem.labels.get("family")
    return f"row {problem.labels['row']}" + (f" ({family})" if family else "")
