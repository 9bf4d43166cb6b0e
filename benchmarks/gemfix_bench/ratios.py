"""GEM-FIX against the best of five peers, chosen anew for each family and budget."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gemfix_bench.families import ProblemSet
from gemfix_bench.measure import units_for
from gemfix_bench.methods import KERNEL_SHAP, OURS, all_methods
from gemfix_bench.report import Curves, Section, Sections
from gemfix_bench.scores import at_floor, complete, geometric_mean, score
from gemfix_bench.session import Session

PEERS = (KERNEL_SHAP, "Permutation", "LeverageSHAP", "RegressionMSR", "OddSHAP")
LOWER = "times lower than"
RATIO = f"{LOWER} the best peer"
RULES = (
    f"The best peer is the best of {', '.join(PEERS)} for that family and budget, and ratios are "
    "geometric means over families. A ratio leaves out runs whose budget covers every coalition, "
    "and families in which the peer is at the floor, unless GEM-FIX is over 10% worse there."
)
_LOSS = 1 / 1.1


def against_the_best(
    session: Session,
    title: str,
    problem_set: ProblemSet,
    levels: Sequence[float],
    *,
    per_player: bool = False,
    beside: Mapping[str, Sequence[str]] | None = None,
) -> tuple[list[str], Sections]:
    """A verdict and sections. `levels` are budgets, or else evaluations per player.

    The best of each group `beside`, and each method asked for by name, gets a ratio of its own.
    """
    if not problem_set.problems:
        return [f"{title}: there is no data."], {}
    unit = "evaluations per player" if per_player else "evaluations"
    rivals = {name: [name] for name in (KERNEL_SHAP, *session.extra)} | dict(beside or {})
    named = {OURS, *PEERS}.union(*rivals.values())
    methods = {
        name: method
        for name, method in all_methods().items()
        if name in named and (name in session.extra or not method.on_request)
    }
    units = []
    for problem in problem_set.problems:
        scale = problem.game.n_players if per_player else 1
        units += units_for(problem, methods, [int(level * scale) for level in levels], 1)
    runs = score(session.run(title, units), problem_set.truths)
    games = {problem.key: problem.game for problem in problem_set.problems}
    runs["players"] = [games[key].n_players for key in runs["problem"]]
    runs["active"] = [games[key].active.sum() for key in runs["problem"]]
    runs[unit] = runs["budget"] / runs["players"] if per_player else runs["budget"]
    families = by_family(runs, unit, rivals)
    lines = complete(runs, [unit])
    balanced = runs.groupby("family")["row"].nunique().nunique() == 1
    return _verdict(title, families, unit), {
        title: Section(
            pooled(families, unit),
            "A ratio below 1 is a loss. Coverage is that of GEM-FIX's 95% intervals.",
        ),
        f"{title}: error": Section(
            Curves(lines, unit, "error", spread="row" if balanced else None),
            "The mean over all families, of each method that can run on all of them."
            + " Bands show the spread over rows and seeds." * balanced,
        ),
        f"{title}: each family": families,
    }


def by_family(runs: pd.DataFrame, unit: str, rivals: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """A row per level and family, without the ratios that mean nothing. A loss always stays."""
    cell = [unit, "family"]
    covered = np.log2(runs["budget"]) >= runs["active"]
    wholly = covered.groupby([runs[name] for name in cell]).transform("all")
    counted = runs[~covered | wholly].assign(covered=wholly)
    facts = counted.groupby(cell, sort=False)[["tuned on", "covered"]].first().sort_index()
    finished = complete(counted, cell)
    errors = finished.groupby([*cell, "method"])["error"].agg(geometric_mean).unstack()
    errors = errors.reindex(index=facts.index, columns=list({OURS, *PEERS}.union(*rivals.values())))
    peers, ours = errors[list(PEERS)].dropna(how="all"), finished[finished["method"] == OURS]

    def ratio(names: Sequence[str]) -> pd.Series:
        peer = errors[list(names)].min(axis=1)
        ratios = peer / errors[OURS]
        return ratios.mask((facts["covered"] | at_floor(peer)) & (ratios >= _LOSS))

    return facts[["tuned on"]].assign(
        **{
            "error": errors[OURS],
            "best peer": peers.idxmin(axis=1),
            "its error": peers.min(axis=1),
            RATIO: ratio(PEERS),
            **{f"{LOWER} {title}": ratio(names) for title, names in rivals.items()},
            "coverage": ours.groupby(cell)["coverage"].mean().mask(facts["covered"]),
        }
    )


def pooled(families: pd.DataFrame, unit: str) -> pd.DataFrame:
    """A row per level."""
    rows = {}
    for level, cells in families.groupby(unit):
        ratios = cells[RATIO].droplevel(0).dropna()
        rows[level] = {
            "families": len(ratios),
            RATIO: geometric_mean(ratios),
            "on data never tuned on": geometric_mean(cells[RATIO][~cells["tuned on"]]),
            "lowest": ratios.min(),
            "in the family": ratios.idxmin() if len(ratios) else "",
            "families over 10% worse": (ratios < _LOSS).sum(),
            "families not finished": cells["error"].isna().sum(),
            **cells.filter(like=LOWER).drop(columns=RATIO).apply(geometric_mean).to_dict(),
            "coverage": cells["coverage"].mean(),
            "lowest coverage": cells["coverage"].min(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(unit)


def _verdict(title: str, families: pd.DataFrame, unit: str) -> list[str]:
    sentences = []
    if len(unfinished := families[families["error"].isna()].index.unique("family")):
        sentences.append(
            f"{OURS} did not finish these, which are left out: {'; '.join(unfinished)}."
        )
    for column in [RATIO, *families.filter(like=f"{LOWER} the best").columns.drop(RATIO)]:
        if (ratios := families[column].dropna()).empty:
            continue
        (first, mean), *others = ratios.groupby(unit).agg(geometric_mean).items()
        found = [f"{mean:.1f} {column} at {first:,g} {unit}"]
        found += [f"{mean:.1f} times at {level:,g}" for level, mean in others]
        level, family = ratios.idxmin()
        sentences.append(
            f"{OURS}'s error is {', '.join(found)}. It is over 10% worse in "
            f"{(ratios < _LOSS).sum()} of {len(families)} cases; its lowest ratio is "
            f"{ratios.min():.2f} ({family}, at {level:,g})."
        )
    return [f"{title}: {sentence}" for sentence in sentences or ["no family gives a ratio."]]
