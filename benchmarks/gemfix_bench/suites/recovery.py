"""How many planted Möbius terms are listed, how many false ones, and how fast.

It begins with Table 1 of the GEM-FIX paper.
"""

from collections.abc import Callable, Iterable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from io import StringIO
from time import process_time

import numpy as np
import pandas as pd

from gemfix_bench.methods import OURS, PRINTED
from gemfix_bench.planted import PlantedGame
from gemfix_bench.report import Report
from gemfix_bench.session import Session
from gemfix_bench.suites._paper import finished
from gemfix_bench.units import Record, Unit
from gemfix_bench.wording import counted
from gemfix_plugins import GemFix, Result
from gemfix_plugins.arrays import Floats, Masks

FIRST_SEED = 1000
NEGLIGIBLE, STRONG = 0.001, 0.25
ANY_ORDER = range(2, 7)
COUNTS = ["planted", "found", "false", "missed above 0.25"]
SOURCES = ("gemfix_plugins", PlantedGame.__module__)


@dataclass(frozen=True)
class Setting:
    """`terms` gives their orders, or how many to draw. `coins` explains fair-coin rows."""

    name: str
    games: int
    n_players: int
    budget: int
    terms: int | tuple[int, ...]
    noise: float = 0.0
    coins: bool = False

    @property
    def labels(self) -> Record:
        return {"setting": self.name, "players": self.n_players, "evaluations": self.budget}

    def draw(self, seed: int) -> PlantedGame:
        orders = self.terms
        if isinstance(orders, int):
            orders = tuple(np.random.default_rng([seed, 1]).choice(ANY_ORDER, orders))
        return PlantedGame(self.n_players, orders, self.noise, seed)

    def explain(self, game: PlantedGame, backend: GemFix) -> Result:
        if not self.coins:
            return backend.explain_game(game, self.n_players)
        coalitions = game.rng.random((self.budget, self.n_players)) < 0.5
        return backend.explain_samples(coalitions, game(coalitions))


TABLE_1 = Setting("The paper's Table 1", 120, 10, 500, (2, 2, 3, 3, 4, 4), coins=True)
VARIANTS = {
    OURS: GemFix(),
    PRINTED: GemFix(kernel="paper"),
    f"{PRINTED}, sparse α": GemFix(kernel="paper", penalty="interactions"),
}
PLANTED = (
    Setting("Ten terms", 40, 100, 1024, 10),
    Setting("Ten terms, noise 0.05", 40, 100, 1024, 10, noise=0.05),
    Setting("Ten terms, fair coins", 20, 100, 1024, 10, coins=True),
    Setting("Ten terms, half the budget", 20, 100, 512, 10),
    Setting("Three terms, few evaluations", 40, 60, 100, (2, 3, 4)),
    Setting("Twenty terms", 2, 1000, 8192, 20),
)
ADDITIVE = (
    Setting("No noise", 50, 30, 256, 0),
    Setting("Noise 0.05, fair coins", 100, 10, 500, 0, noise=0.05, coins=True),
    Setting("Noise 0.05", 100, 30, 256, 0, noise=0.05),
    Setting("Noise 0.05, few evaluations", 50, 200, 256, 0, noise=0.05),
)


def run(session: Session) -> Report:
    quick, default = session.size == "quick", {OURS: VARIANTS[OURS]}

    def trials(
        work: Callable, settings: Iterable[Setting], backends: Mapping[str, GemFix]
    ) -> list[Unit]:
        return [
            Unit(
                {**setting.labels, "method": name, "seed": seed},
                partial(work, setting, backend.using(budget=setting.budget, seed=seed)),
                sources=SOURCES,
            )
            for setting in settings
            for name, backend in backends.items()
            for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else setting.games))
        ]

    table_1 = session.run("Table 1", trials(_by_order, [TABLE_1], VARIANTS))
    planted = session.run("Planted", trials(_in_all, PLANTED[: 2 if quick else None], default))
    additive = session.run("Additive", trials(_in_all, ADDITIVE, default))
    races = [
        Unit(each.labels, partial(_race, each), needs=["shapiq", "lightgbm"], sources=SOURCES)
        for each in [TABLE_1, PLANTED[0]][: 1 if quick else None]
    ]
    orders = _totals(table_1, ["method", "order"], COUNTS)
    settings = list(TABLE_1.labels)
    return Report(
        "Planted interactions",
        [
            f"In the setting of the paper's Table 1, {name} lists {total['found']} of "
            f"{total['planted']} terms, and {counted(total['false'], 'false one')}."
            for name, total in _totals(table_1, ["method"], COUNTS).iterrows()
        ],
        "Each game has a main effect for every player and planted terms, all with weights uniform "
        f"on (0, 1). Terms under {NEGLIGIBLE} are not counted. Orders are 2 to 6, except in the "
        "paper's setting, which has two terms each of orders 2, 3 and 4.",
        {
            TABLE_1.name: orders,
            "Planted terms": _totals(
                planted, settings, ["games", *COUNTS, "exact to 1e-6", "CPU seconds"]
            ),
            "Additive games": _totals(additive, settings, ["games", "nothing listed"]),
            "Time against ProxySPEX": _totals(
                session.run("ProxySPEX", races), settings, ["found", "times faster"]
            ),
        },
    )


def _totals(runs: pd.DataFrame, by: list[str], counts: list[str]) -> pd.DataFrame:
    return finished(runs, *by, *counts).groupby(by, sort=False)[counts].sum().convert_dtypes()


def _count(terms: Mapping[tuple, float], listed: Iterable[tuple]) -> dict[str, int]:
    listed = set(listed)
    planted = {term for term, weight in terms.items() if weight >= NEGLIGIBLE}
    strong = {term for term, weight in terms.items() if weight > STRONG}
    groups = planted, planted & listed, listed.difference(terms), strong - listed
    return dict(zip(COUNTS, map(len, groups), strict=True))


def _by_order(setting: Setting, backend: GemFix) -> list[Record]:
    game = setting.draw(backend.seed)
    listed = setting.explain(game, backend).interactions
    groups = {"2": {2}, "3": {3}, "4": {4}, "higher": range(5, setting.n_players + 1)}
    return [
        {"order": name}
        | _count(
            {term: weight for term, weight in game.terms.items() if len(term) in orders},
            (term for term in listed if len(term) in orders),
        )
        for name, orders in groups.items()
    ]


def _in_all(setting: Setting, backend: GemFix) -> Record:
    game, started = setting.draw(backend.seed), process_time()
    result = setting.explain(game, backend)
    return _count(game.terms, result.interactions) | {
        "games": 1,
        "nothing listed": int(not result.interactions),
        "exact to 1e-6": int(np.abs(result.values - game.shapley()).max() < 1e-6),
        "CPU seconds": process_time() - started,
    }


def _race(setting: Setting) -> Record:
    """ProxySPEX draws the coalitions, and GEM-FIX explains the same evaluations."""
    from shapiq import ProxySPEX

    game, drawn = setting.draw(FIRST_SEED), []

    def recorded(coalitions: Masks) -> Floats:
        drawn.append(coalitions.astype(bool))
        return game(drawn[-1])

    peer = ProxySPEX(n=setting.n_players, index="FBII", max_order=2, random_state=0)
    start = process_time()
    with redirect_stdout(StringIO()):  # its LightGBM prints thousands of lines
        peer.approximate(setting.budget, recorded)
    halfway = process_time()
    coalitions = np.vstack(drawn)
    counts = _count(game.terms, GemFix().explain_samples(coalitions, game(coalitions)).interactions)
    return counts | {"times faster": (halfway - start) / (process_time() - halfway)}
