"""How many planted Möbius terms are listed, how many false ones, and how fast."""

from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd

import gemfix_plugins as gf
from gemfix_plugins.arrays import Floats, Masks
from gemfix_plugins.threads import one_blas_thread

FIRST_SEED = 1000
NEGLIGIBLE, STRONG = 0.001, 0.25
ANY_ORDER = range(2, 7)


class PlantedGame:
    """Main effects and one term per given order, with weights uniform on (0, 1), plus noise."""

    def __init__(self, n_players: int, orders: Sequence[int], noise: float, seed: int) -> None:
        self.rng, self.noise = np.random.default_rng(seed), noise
        self.mains = self.rng.random(n_players)
        members = (sorted(self.rng.choice(n_players, order, replace=False)) for order in orders)
        self.terms = {tuple(map(int, players)): self.rng.random() for players in members}

    def __call__(self, coalitions: Masks) -> Floats:
        values = coalitions @ self.mains + self.rng.normal(0, self.noise, len(coalitions))
        return values + sum(w * coalitions[:, term].all(1) for term, w in self.terms.items())

    def shapley(self) -> Floats:
        values = self.mains.copy()
        for term, weight in self.terms.items():
            values[list(term)] += weight / len(term)
        return values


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

    def draw(self, seed: int) -> PlantedGame:
        orders = self.terms
        if isinstance(orders, int):
            orders = tuple(np.random.default_rng([seed, 1]).choice(ANY_ORDER, orders))
        return PlantedGame(self.n_players, orders, self.noise, seed)

    def explain(self, game: PlantedGame, seed: int) -> gf.Result:
        backend = gf.GemFix(budget=self.budget, seed=seed)
        if not self.coins:
            return backend.explain_game(game, self.n_players)
        coalitions = game.rng.random((self.budget, self.n_players)) < 0.5
        return backend.explain_samples(coalitions, game(coalitions))


PLANTED = (
    Setting("The paper's Table 1", 120, 10, 500, (2, 2, 3, 3, 4, 4), coins=True),
    Setting("Ten terms", 40, 100, 1024, 10),
    Setting("Ten terms, noise 0.05", 40, 100, 1024, 10, noise=0.05),
    Setting("Ten terms, fair coins", 20, 100, 1024, 10, coins=True),
    Setting("Ten terms, half the budget", 20, 100, 512, 10),
    Setting("Twenty terms", 2, 1000, 8192, 20),
)
ADDITIVE = (
    Setting("No noise", 50, 30, 256, 0),
    Setting("Noise 0.05, fair coins", 100, 10, 500, 0, noise=0.05, coins=True),
    Setting("Noise 0.05", 100, 30, 256, 0, noise=0.05),
    Setting("Noise 0.05, few evaluations", 50, 200, 256, 0, noise=0.05),
)


def run(data: Path | None, *, quick: bool) -> dict[str, pd.DataFrame]:
    """The games are generated, so `data` is not used."""
    planted = PLANTED[:3] if quick else PLANTED
    return {
        "Planted terms": pd.DataFrame([_recovery(setting, quick) for setting in planted]),
        "Additive games": pd.DataFrame([_silence(setting, quick) for setting in ADDITIVE]),
        "Time against ProxySPEX": pd.DataFrame(map(_race, PLANTED[: 1 if quick else 2])),
    }


def _trials(setting: Setting, quick: bool) -> Iterator[tuple[PlantedGame, gf.Result]]:
    for seed in range(FIRST_SEED, FIRST_SEED + (1 if quick else setting.games)):
        game = setting.draw(seed)
        yield game, setting.explain(game, seed)


def _describe(setting: Setting) -> dict[str, object]:
    return {"setting": setting.name, "players": setting.n_players, "evaluations": setting.budget}


def _recovery(setting: Setting, quick: bool) -> dict[str, object]:
    start = process_time()
    scores = pd.DataFrame([_score(game, result) for game, result in _trials(setting, quick)])
    seconds = (process_time() - start) / len(scores)
    return _describe(setting) | scores.sum().to_dict() | {"seconds per game": seconds}


def _score(game: PlantedGame, result: gf.Result) -> dict[str, int]:
    listed = set(result.interactions)
    planted = {term for term, weight in game.terms.items() if weight >= NEGLIGIBLE}
    strong = {term for term, weight in game.terms.items() if weight > STRONG}
    return {
        "games": 1,
        "planted": len(planted),
        "found": len(planted & listed),
        "false": len(listed.difference(game.terms)),
        "missed above 0.25": len(strong - listed),
        "games exact to 1e-6": int(np.abs(result.values - game.shapley()).max() < 1e-6),
    }


def _silence(setting: Setting, quick: bool) -> dict[str, object]:
    silent = [not result.interactions for _, result in _trials(setting, quick)]
    return _describe(setting) | {"games": len(silent), "nothing listed": sum(silent)}


@one_blas_thread()
def _race(setting: Setting) -> dict[str, object]:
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
    found = _score(game, gf.GemFix().explain_samples(coalitions, game(coalitions)))["found"]
    ratio = (halfway - start) / (process_time() - halfway)
    return _describe(setting) | {"found": found, "times faster than ProxySPEX": ratio}
