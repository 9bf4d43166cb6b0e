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
from gemfix_bench.scores import FLOOR, at_best, at_floor, complete, geometric_mean, removal, score
from gemfix_bench.session import Session
from gemfix_bench.wording import counted, listed, times_lower
from gemfix_plugins.arrays import Floats

RULES = (
    "Every method gets the same model, background and ceiling on model rows; an evaluation is one "
    "model row per background row. Most baselines see only the mean over the background. GEM-FIX, "
    "Sampling SHAP and the methods marked “per row” give different rows different coalitions. The "
    "error is the L2 distance from the true Shapley values as a share of their length, floored at "
    f"{FLOOR:g}, and pooled by geometric mean. A baseline with several settings is run with each, "
    "and scored with its best for each model and budget."
)
_SPREAD = "Bands run from the best seed's mean to the worst's."
_SHOWN_FEATURES = 8
_TRUE = "True values"
_SHARE, _CHANGE = "share of features removed", "change in the output"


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
    score(runs, problem_set.truths, problem_set.margins)
    best = at_best(runs, [name for name in ("family", "budget") if name in runs])
    comparable = complete(best, ["budget"]).copy()
    rough = [name for name, method in methods.items() if not method.shapley]
    for frame in (runs, best, comparable):
        frame.loc[frame["method"].isin(rough), "error"] = np.nan
    errors = _by_budget(comparable, "error", geometric_mean)
    lines = comparable.rename(columns={"budget": "evaluations", "seconds": "CPU seconds per row"})
    shown = best[best["budget"] == budget]
    changes = _changes(problem_set, shown.dropna(subset="values"))
    whole = [*comparable["method"][comparable["budget"] == budget], _TRUE]
    aside = f" {listed(rough)} {'do' if rough[1:] else 'does'} not aim at Shapley values."
    return _verdict(comparable, methods, budget, coalitions), {
        f"Every method at {budget:,} evaluations": Section(
            _scoreboard(shown, changes, problem_set.truths),
            "Coverage is the share of 95% intervals that hold the truth. Rank agreement is "
            "Spearman's, between the sizes of the values and of the true ones. Removal is the mean "
            "height of the feature-removal curve below, so lower is better. One-off rows are "
            "beyond the ceiling, for a fit that all rows can share; its time is counted."
            + aside
            * bool(rough),
        ),
        "Error against evaluations": Section(
            Curves(lines, "evaluations", "error", spread="repeat"), f"Lower is better. {_SPREAD}"
        ),
        "Error against time": Section(
            Curves(lines, "CPU seconds per row", "error", spread="repeat", along="evaluations"),
            f"A point for each budget, with the model's own time. {_SPREAD}",
        ),
        "Interactions": _interactions(session, problem_set, methods, budget, seeds),
        "Feature removal": Section(
            Curves(changes[changes["method"].isin(whole)], _SHARE, _CHANGE, log=""),
            "Features leave in each method's order, the least important first, so a good order "
            "stays low for longer. The change is absolute, as a share of the true values' length.",
        ),
        "One prediction by every method": _side_by_side(problem_set, shown),
        "Error": Section(
            errors.loc[errors.mean(axis=1).sort_values().index],
            "By evaluations. A dash: it did not finish every problem.",
        ),
        "Best settings": Section(
            _by_budget(best[best["setting"] != ""].dropna(subset="values"), "setting", _distinct),
            "By evaluations. Where there are several, each was the best for some model.",
        ),
        "Share of the allowed model rows used": Section(
            _by_budget(runs, "spent", "max"), "The most in any run, by evaluations."
        ),
    }


def _by_budget(runs: pd.DataFrame, column: str, pooling: object) -> pd.DataFrame:
    return runs.dropna(subset=column).groupby(["method", "budget"])[column].agg(pooling).unstack()


def _distinct(texts: pd.Series) -> str:
    return "; ".join(texts.unique())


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
            finding = (
                f"{ours}'s error is {size}, which is {times_lower(others.min() / own)} {against}"
            )
            if KERNEL_SHAP in others and others.idxmin() != KERNEL_SHAP:
                finding += f", and {times_lower(others[KERNEL_SHAP] / own)} {KERNEL_SHAP}'s"
        enough = " enough for every coalition," if each >= coalitions else ""
        sentences[each] = f"At {each:,} evaluations,{enough} {finding}."
    if budget not in sentences:
        who = "no baseline that aims at Shapley values finished"
        if ours not in runs["method"][runs["budget"] == budget].values:
            who = f"{ours} did not finish"
        return [f"There is no verdict, since {who} every row at {budget:,} evaluations."]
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


def _scoreboard(
    runs: pd.DataFrame, changes: pd.DataFrame, truths: Mapping[str, Floats]
) -> pd.DataFrame:
    """Every method has a row. One that lacks a score, or some of the problems, says why."""
    done = runs.dropna(subset="values")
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
    board.insert(4, "removal", changes.groupby("method")[_CHANGE].mean())
    board = board.reindex(runs["method"].unique()).rename_axis("method").astype(float)
    asked = runs["problem"].nunique()
    notes = {name: _note(own, asked) for name, own in runs.groupby("method")}
    rows = done.groupby("method")["problem"].nunique().reindex(board.index, fill_value=0)
    board = board.assign(note=notes, rows=-rows).sort_values(["rows", "error", "note"])
    return board.drop(columns="rows")


def _note(runs: pd.DataFrame, asked: int) -> str:
    done = runs[runs["status"] == OK]
    notes = list(runs["status"][runs["status"] != OK][:1])
    if 0 < (rows := done["problem"].nunique()) < asked:
        notes.append(f"scored on only {rows:,} of {counted(asked, 'row')}")
    if done["std"].notna().any() and done["coverage"].isna().all():
        notes.append("the true values are too rough to tell its coverage")
    return "; ".join(notes)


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
    players = min(first.game.active.sum(), pairs.MOST_PLAYERS)
    game = f"The game of {_name(first)}"
    if players < first.game.active.sum():
        game += f", cut to its {players} most important features with the others kept present,"
    if runs is None:
        return Section(pd.DataFrame(), f"{game} has no interactions to find.")
    note = f"{game} is enumerated for the truth. Methods get {budget:,} evaluations. {pairs.NOTE}"
    return Section(pairs.summary(runs).droplevel(0), note)


def _changes(problem_set: ProblemSet, runs: pd.DataFrame) -> pd.DataFrame:
    """The points of each method's feature-removal curve on each problem, for its first seed."""
    shares, points = np.linspace(0, 1, 11), []
    for problem in problem_set.problems:
        exact = problem_set.truths[problem.key]
        own = runs[runs["problem"] == problem.key].groupby("method", sort=False)["values"].first()
        idle = (~problem.game.active).sum()
        counts = idle + np.rint(shares * (len(exact) - idle)).astype(int)
        for name, values in {**own, _TRUE: exact}.items():
            outputs = removal(problem, values * problem.game.active, counts)
            changes = np.abs(outputs - outputs[0]) / (np.linalg.norm(exact) or 1)
            points += [(name, *point) for point in zip(shares, changes, strict=True)]
    return pd.DataFrame(points, columns=["method", _SHARE, _CHANGE])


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
        pd.Index([_TRUE, *labels], name="method (error)"),
        [str(problem.game.names[player]) for player in shown],
    )
    which = f"{len(shown)} largest of the {len(exact):,} " * (len(shown) < len(exact))
    return Section(table, f"The {which}values of {_name(problem)}, for one seed.", shaded=True)


def _name(problem: Problem) -> str:
    family = problem.labels.get("family")
    return f"row {problem.labels['row']}" + (f" ({family})" if family else "")
