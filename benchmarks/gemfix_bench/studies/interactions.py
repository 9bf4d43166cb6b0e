"""Pairwise values and listed terms on complete game tables, against shapiq's estimators."""

from pathlib import Path

import numpy as np
import pandas as pd
from shapiq import ExactComputer, approximator

from gemfix_bench.measure import geometric_mean, relative_error
from gemfix_bench.problems import game_tables, table_problem
from gemfix_plugins import GemFix
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.games.coalitions import subsets_of

BUDGET = 512
PEERS = [name for name in ("KernelSHAPIQ", "SVARMIQ", "ProxySHAP") if hasattr(approximator, name)]


def run(data: Path | None, *, quick: bool) -> dict[str, pd.DataFrame]:
    tables = game_tables(data) or {"random": np.random.default_rng(0).random(2**10).cumsum()}
    seeds = range(100, 101 if quick else 106)
    games = pd.DataFrame([_measure(table, seeds) for table in tables.values()], index=list(tables))
    games["times lower than the best peer"] = games[PEERS].min(axis=1) / games["GEM-FIX"]
    counts = ["listed", "right sign"]
    overall = games.drop(columns=counts).agg(geometric_mean)
    return {
        "Error of the pairwise values, and terms listed per run": games,
        "All games": pd.concat([overall, games[counts].mean()]).to_frame("mean"),
    }


def _measure(table: Floats, seeds: range) -> dict[str, float]:
    game = table_problem("", table - table[0]).game
    count = game.n_players

    def value(coalitions: Masks) -> Floats:
        return game(np.atleast_2d(coalitions))[:, 0]

    above = np.triu_indices(count, 1)
    exact = ExactComputer(game=value, n_players=count)("SII", 2).get_n_order_values(2)[above]
    results = [GemFix(budget=BUDGET, seed=seed).solve(game) for seed in seeds]
    estimates = {"GEM-FIX": [2 * result.pairwise for result in results]}
    for name in PEERS:
        options = {"max_order": 2, "index": "SII", "pairing_trick": True}
        peers = [getattr(approximator, name)(count, random_state=seed, **options) for seed in seeds]
        estimates[name] = [peer.approximate(BUDGET, value).get_n_order_values(2) for peer in peers]

    signs = []
    for term in (term for result in results for term in result.interactions.terms):
        subsets, contrast = subsets_of(term.players, count)
        signs.append(bool(term.value * (contrast @ value(subsets)) > 0))
    errors = {
        name: geometric_mean([relative_error(pairs[above], exact) for pairs in found])
        for name, found in estimates.items()
    }
    return errors | {
        "listed": len(signs) / len(seeds),
        "right sign": sum(signs) / len(seeds),
    }
