"""Figure 1 of the GEM-FIX paper: Shapley values of simulated games."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from gemfix_bench import truth
from gemfix_bench.baselines.regressions import kernel_regression, regression
from gemfix_bench.families import table_problem
from gemfix_bench.measure import units_for
from gemfix_bench.methods import KERNEL_SHAP
from gemfix_bench.problems import Problem
from gemfix_bench.report import Curves, Report, Sections
from gemfix_bench.scores import FLOOR, at_best, geometric_mean
from gemfix_bench.session import Session
from gemfix_bench.suites._paper import BOTH, by_method, finished, named, standings
from gemfix_bench.wording import counted
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games import ModelGame
from gemfix_plugins.games.coalitions import all_coalitions

VARIANTS = (*BOTH, "GEM-FIX-LR")
UNIFORM, OWN, ADDITIVE = DESIGNS = (
    "Essential games, uniform coalitions",
    "Essential games, each method's own coalitions",
    "Inessential games, uniform coalitions",
)


class UniformGame(ModelGame):
    """Hands every method the same coalitions, drawn uniformly without replacement."""

    def propose(self, count: int, rng: np.random.Generator) -> Masks:
        return rng.choice(all_coalitions(self.n_players)[1:-1], count, replace=False)


def simulate(n_players: int, seed: int, *, essential: bool) -> Floats:
    """All values of a game whose Möbius coefficient for S is uniform within ±1/|S|."""
    sizes = all_coalitions(n_players).sum(1)
    mobius = np.random.default_rng(seed).uniform(-1, 1, len(sizes)) / np.maximum(sizes, 1)
    values = (mobius * (sizes > 0 if essential else sizes == 1)).reshape((2,) * n_players)
    for player in range(n_players):
        values = values.cumsum(player)
    return values.ravel()


def run(session: Session) -> Report:
    players = session.pick(quick=[7], default=[7, 10, 13, 15], full=list(range(7, 16)))
    n_games = session.pick(quick=1, default=5, full=30)
    ceiling = session.pick(quick=64, default=1024, full=2**15)
    methods = named([*VARIANTS, KERNEL_SHAP, "SHAP-L2"])
    given = methods | {KERNEL_SHAP: regression(kernel_regression)}
    truths, units = {}, []
    for problem, exact in _problems(players, n_games):
        truths[problem.key], d = exact, len(exact)
        budgets = [d * 2**k for k in range(1, d) if d * 2**k < min(2**d, ceiling)]
        units += units_for(
            problem, methods if problem.labels["design"] == OWN else given, budgets, 1
        )
    runs = session.run("Simulated games", units)
    runs["L1 error"] = finished(runs, "values").apply(
        lambda run: max(np.abs(run["values"] - truths[run["problem"]]).sum(), FLOOR), axis=1
    )
    runs = at_best(runs, ["design", "players", "budget"], "L1 error")

    verdict: list[str] = []
    sections: Sections = {}
    for design, part in runs.groupby("design", sort=False):
        errors = by_method(part, "L1 error", "players", geometric_mean)
        verdict += [f"{design}. {text}" for text in standings(errors, "error", VARIANTS)]
        sections[f"{design}: L1 error by number of players"] = errors
        sections[f"{design}, by number of players"] = Curves(
            part, "budget", "L1 error", spread="game", panels="players"
        )
    return Report(
        "Simulated games",
        verdict,
        f"Each size has {counted(n_games, 'game')}. Budgets "
        f"double from twice the number of players, and stay below {ceiling:,} and below the number "
        f"of coalitions. L1 errors are floored at {FLOOR:g} "
        "and pooled by geometric mean. shap's KernelExplainer cannot be handed coalitions, so on "
        "uniform ones KernelSHAP is SHAP-L2 without its ridge.",
        sections,
    )


def _problems(players: list[int], n_games: int) -> Iterator[tuple[Problem, Floats]]:
    for design, n_players, seed in product(DESIGNS, players, range(n_games)):
        table = simulate(n_players, seed, essential=design != ADDITIVE)
        labels = {"design": design, "players": n_players, "game": seed}
        problem = table_problem(labels, table, seed)
        if design != OWN:
            uniform = UniformGame(problem.game.example, problem.game.behaviour)
            problem = replace(problem, game=uniform)
        yield problem, truth.of_table(table)
