"""How often the 95% intervals cover on hard games, and how often `converged` is wrong."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from gemfix_bench import hard_games
from gemfix_bench.report import Report
from gemfix_bench.scores import TRUTH_ROUNDING, geometric_mean, relative_error
from gemfix_bench.session import Session
from gemfix_bench.suites._paper import finished
from gemfix_bench.units import Record, Unit
from gemfix_bench.wording import counted
from gemfix_plugins import GemFix

FIRST_SEED = 1000
LARGEST = 15
_MEASURES = ("all", "largest", "largest found", "error", "width", "evaluations", "converged", "off")


@dataclass(frozen=True)
class Family:
    """Games from `draw`, at the default budget unless one is given in all or `per_player`."""

    name: str
    draw: Callable[[np.random.Generator], hard_games.Case]
    budget: int | None = None
    per_player: int | None = None
    tolerance: float | None = None


INTERVALS = (
    Family("Weighted votes, 128 evaluations", hard_games.vote, 128),
    Family("Weighted votes", hard_games.vote),
    Family("A rare rule that was seen, 128 evaluations", hard_games.rare_rule, 128),
    Family("A rare rule that was seen", hard_games.rare_rule),
    Family("Saturated probabilities, 1 per player", hard_games.saturated, per_player=1),
    Family("A rare event in a sampled background", hard_games.rare_event),
    Family("Rare probabilities, logit link, sampled background", hard_games.rare_probability),
)
TOLERANCES = tuple(
    Family(f"{name}, tolerance {tolerance}", draw, tolerance=tolerance)
    for name, draw in [
        ("A tree", hard_games.tree),
        ("Rules", hard_games.rules),
        ("Networks", hard_games.network),
    ]
    for tolerance in (0.05, 0.01)
)


def run(session: Session) -> Report:
    seeds = session.pick(quick=1, default=40, full=200)

    def trials(title: str, families: Iterable[Family]) -> pd.DataFrame:
        units = (
            Unit(
                {"family": family.name, "seed": seed},
                partial(trial, family, seed),
                sources=("gemfix_plugins", family.draw.__module__),
            )
            for family in families
            for seed in range(FIRST_SEED, FIRST_SEED + seeds)
        )
        return finished(session.run(title, units), *_MEASURES)

    by_family = trials("Intervals", INTERVALS).groupby("family", sort=False)
    intervals = by_family[["all", "largest", "largest found"]].mean()
    intervals[["error", "width"]] = by_family[["error", "width"]].agg(geometric_mean)
    intervals.insert(0, "games", by_family.size())
    by_family = trials("Tolerances", TOLERANCES).groupby("family", sort=False)
    stops = by_family[["converged", "off"]].sum().astype(int)
    stops["median evaluations"] = by_family["evaluations"].median()
    return Report(
        "Error bars on hard games",
        [
            f"In the worst family, the 95% intervals cover {intervals['all'].min():.0%} of values.",
            f"Runs that converged and are off by more than three times the tolerance: "
            f"{stops['off'].sum():,} of {stops['converged'].sum():,}.",
        ],
        f"Each family has {counted(seeds, 'seed')}, and each seed draws a game of its own. "
        f"Coverage is of all values, of the {LARGEST} largest true ones, and of the {LARGEST} "
        "largest estimates. The error and the width are the lengths of the errors and of the "
        "standard errors, as shares of the values'.",
        {"Coverage of 95% intervals": intervals, "Runs with a tolerance": stops},
    )


def trial(family: Family, seed: int) -> list[Record]:
    """One record, or none if the run does not belong to the family."""
    game, exact, counts = family.draw(np.random.default_rng(seed))
    budget = family.per_player * game.n_players if family.per_player else family.budget
    result = GemFix(budget=budget, tolerance=family.tolerance, seed=seed).solve(game)
    if not counts():
        return []
    assert result.std is not None
    values, std, exact = (numbers[game.active] for numbers in (result.values, result.std, exact))
    covered = np.abs(values - exact) <= 1.96 * std + TRUTH_ROUNDING * np.linalg.norm(exact)
    error = relative_error(values, exact)
    return [
        {
            "all": covered.mean(),
            "largest": covered[np.argsort(np.abs(exact))[-LARGEST:]].mean(),
            "largest found": covered[np.argsort(np.abs(values))[-LARGEST:]].mean(),
            "error": error,
            "width": relative_error(exact + std, exact),
            "evaluations": result.evaluations,
            "converged": int(bool(result.converged)),
            "off": int(bool(result.converged) and error > 3 * (family.tolerance or 0)),
        }
    ]
