"""GEM-FIX against the best of five peers, chosen anew for each family and budget."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gemfix_bench.families import Posed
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
    "and families in which the peer is at the floor."
)


def against_the_best(
    session: Session,
    title: str,
    posed: Posed,
    levels: Sequence[float],
    *,
    per_player: bool = False,
    beside: Sequence[str] = (),
) -> tuple[list[str], Sections]:
    """A verdict and sections. `levels` are budgets, or else evaluations per player.

    The methods `beside`, and those asked for by name, get ratios of their own.
    """
    if not posed.problems:
        return [f"{title}: there is no data."], {}
    unit = "evaluations per player" if per_player else "evaluations"
    single = list(dict.fromkeys([KERNEL_SHAP, *beside, *session.extra]))
    methods = {name: m for name, m in all_methods().items() if name in (OURS, *PEERS, *single)}
    units = []
    for problem in posed.problems:
        scale = problem.game.n_players if per_player else 1
        units += units_for(problem, methods, [int(level * scale) for level in levels], 1)
    runs = score(session.run(title, units), posed.truths)
    games = {problem.key: problem.game for problem in posed.problems}
    runs["players"] = [games[key].n_players for key in runs["problem"]]
    runs["active"] = [games[key].active.sum() for key in runs["problem"]]
    runs[unit] = runs["budget"] / runs["players"] if per_player else runs["budget"]
    families = by_family(runs, unit, single)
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


def by_family(runs: pd.DataFrame, unit: str, single: Sequence[str] = ()) -> pd.DataFrame:
    """A row per level and family, whose ratios are missing where they would mean nothing."""
    cell = [unit, "family"]
    covered = np.log2(runs["budget"]) >= runs["active"]
    wholly = covered.groupby([runs[name] for name in cell]).transform("all")
    counted = runs[~covered | wholly].assign(covered=wholly)
    facts = counted.groupby(cell, sort=False)[["tuned on", "covered"]].first().sort_index()
    finished = complete(counted, cell)
    errors = finished.groupby([*cell, "method"])["error"].agg(geometric_mean).unstack()
    errors = errors.reindex(index=facts.index, columns=list({OURS, *PEERS, *single}))
    peers, ours = errors[list(PEERS)].dropna(how="all"), finished[finished["method"] == OURS]

    def ratio(peer: pd.Series) -> pd.Series:
        return (peer / errors[OURS]).mask(facts["covered"] | at_floor(peer))

    return facts[["tuned on"]].assign(
        **{
            "error": errors[OURS],
            "best peer": peers.idxmin(axis=1),
            "its error": peers.min(axis=1),
            RATIO: ratio(peers.min(axis=1).reindex(facts.index)),
            **{f"{LOWER} {name}": ratio(errors[name]) for name in single},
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
            "families over 10% worse": _losses(cells).sum(),
            **cells.filter(like=LOWER).drop(columns=RATIO).apply(geometric_mean).to_dict(),
            "coverage": cells["coverage"].mean(),
            "lowest coverage": cells["coverage"].min(),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(unit)


def _losses(families: pd.DataFrame) -> pd.Series:
    """Those left out of the ratios count too."""
    return families["error"] > 1.1 * families["its error"]


def _verdict(title: str, families: pd.DataFrame, unit: str) -> list[str]:
    ratios = families[RATIO].groupby(unit).agg(geometric_mean).dropna()
    if ratios.empty:
        return [f"{title}: no family gives a ratio."]
    (first, ratio), *others = ratios.items()
    found = [f"{ratio:.1f} times lower than the best peer's at {first:,g} {unit}"]
    found += [f"{ratio:.1f} times at {level:,g}" for level, ratio in others]
    level, family = families[RATIO].idxmin()
    return [
        f"{title}: {OURS}'s error is {', '.join(found)}. It is over 10% worse in "
        f"{_losses(families).sum()} of {len(families)} cases; its lowest ratio is "
        f"{families[RATIO].min():.2f} ({family}, at {level:,g})."
    ]
