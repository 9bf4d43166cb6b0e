"""GEM-FIX against the best of its peers, chosen anew for each family and budget."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import pandas as pd

from gemfix_bench.families import ProblemSet
from gemfix_bench.measure import units_for
from gemfix_bench.methods import KERNEL_SHAP, OURS, all_methods
from gemfix_bench.report import Curves, Section, Sections
from gemfix_bench.scores import at_best, at_floor, complete, geometric_mean, score
from gemfix_bench.session import Session
from gemfix_bench.wording import counted, listed, standing

PEERS = (KERNEL_SHAP, "Permutation", "LeverageSHAP", "RegressionMSR", "OddSHAP")
ROW_BY_ROW = ("Sampling SHAP", "Permutation per row", "LeverageSHAP per row", "OddSHAP per row")
MOST_UNASKED = 512
LOWER = "times lower than"
RATIO = f"{LOWER} the best peer"
RULES = (
    f"The best peer is the best of {listed(PEERS)} for that family and budget. Against a "
    f"background, {listed(ROW_BY_ROW)} count too; the last is slow, and stops at {MOST_UNASKED} "
    "evaluations unless it is named in --with. Ratios are geometric means over families. A ratio "
    "leaves out runs whose budget covers every coalition, and families in which the peer is at the "
    "floor, unless GEM-FIX is over 10% worse there."
)
_LOSS = 1 / 1.1


def against_the_best(
    session: Session,
    title: str,
    problem_set: ProblemSet,
    levels: Sequence[float],
    *,
    per_player: bool = False,
) -> tuple[list[str], Sections]:
    """A verdict and sections. `levels` are budgets, or else evaluations per player.

    KernelSHAP, and each method asked for by name, also gets a ratio of its own.
    """
    if not problem_set.problems:
        return [f"{title}: there is no data."], {}
    unit = "evaluations per player" if per_player else "evaluations"
    peers: Sequence[str] = PEERS
    rivals: dict[str, Sequence[str]] = {name: [name] for name in (KERNEL_SHAP, *session.extra)}
    if any(problem.rows_per_evaluation > 1 for problem in problem_set.problems):
        peers = PEERS + ROW_BY_ROW
        rivals["the best peer that sees only the background's mean"] = PEERS
    named = {OURS, *peers, *session.extra}
    methods = {name: method for name, method in all_methods().items() if name in named}
    unhurried = {
        name: m for name, m in methods.items() if name in session.extra or not m.on_request
    }
    units = []
    for problem, level in product(problem_set.problems, levels):
        budget = int(level * problem.game.n_players if per_player else level)
        units += units_for(problem, methods if budget <= MOST_UNASKED else unhurried, [budget], 1)
    runs = score(session.run(title, units), problem_set.truths)
    games = {problem.key: problem.game for problem in problem_set.problems}
    runs["players"] = [games[key].n_players for key in runs["problem"]]
    runs["active"] = [games[key].active.sum() for key in runs["problem"]]
    runs[unit] = runs["budget"] / runs["players"] if per_player else runs["budget"]
    runs = at_best(runs, [unit, "family"])
    families = by_family(runs, unit, peers, rivals)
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


def by_family(
    runs: pd.DataFrame, unit: str, peers: Sequence[str], rivals: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """A row per level and family, without the ratios that mean nothing. A loss always stays."""
    cell = [unit, "family"]
    covered = np.log2(runs["budget"]) >= runs["active"]
    wholly = covered.groupby([runs[name] for name in cell]).transform("all")
    kept = runs[~covered | wholly].assign(covered=wholly)
    facts = kept.groupby(cell, sort=False)[["tuned on", "covered"]].first().sort_index()
    finished = complete(kept, cell)
    errors = finished.groupby([*cell, "method"])["error"].agg(geometric_mean).unstack()
    errors = errors.reindex(index=facts.index, columns=list({OURS, *peers}.union(*rivals.values())))
    ours = finished[finished["method"] == OURS]
    best = errors[list(peers)].dropna(how="all").idxmin(axis=1)
    settings = finished.groupby([*cell, "method"])["setting"].first()

    def ratio(names: Sequence[str]) -> pd.Series:
        peer = errors[list(names)].min(axis=1)
        ratios = peer / errors[OURS]
        return ratios.mask((facts["covered"] | at_floor(peer)) & (ratios >= _LOSS))

    return facts[["tuned on"]].assign(
        **{
            "error": errors[OURS],
            "best peer": best,
            "its setting": pd.Series(
                [settings[*at, name] for at, name in best.items()], best.index
            ),
            "its error": errors[list(peers)].min(axis=1),
            RATIO: ratio(peers),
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
    def at(level: float) -> str:
        return f"at {counted(level, 'evaluation')}{unit.removeprefix('evaluations')}"

    sentences = []
    if len(unfinished := families[families["error"].isna()].index.unique("family")):
        sentences.append(f"left out, since {OURS} did not finish: {'; '.join(unfinished)}.")
    if len(ratios := families[RATIO].dropna()):
        means = ratios.groupby(unit).agg(geometric_mean).items()
        found = listed(f"{standing(mean)} {at(level)}" for level, mean in means)
        level, family = ratios.idxmin()
        sentences.append(
            f"beside the best peer's, {OURS}'s error is {found}. It is over 10% worse in "
            f"{(ratios < _LOSS).sum()} of {counted(len(ratios), 'case')}; its lowest ratio is "
            f"{ratios.min():.2f} ({family}, {at(level)})."
        )
    return [f"{title}: {sentence}" for sentence in sentences or ["no family gives a ratio."]]
