"""Spend the budget: draw a first round, then learn a prior and choose the next."""

import numpy as np

from gemfix_plugins.arrays import Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.coalitions import draw_pairs, pair_keys, with_complements
from gemfix_plugins.gemfix.evaluations import Evaluations, leading_outputs
from gemfix_plugins.gemfix.process import Points, Prior, capacity, learn, most_informative
from gemfix_plugins.threads import one_blas_thread

MOST_CHOSEN = 384
FEWEST_CANDIDATES = 512
FEWEST_TO_LEARN_FROM = 8
FEWEST_FOR_THREE_ROUNDS = 192
MOST_PARTS = 4
GUIDING_OUTPUTS = 3
LEAN = 0.4


def evaluate_in_rounds(
    game: Game, budget: int, rng: np.random.Generator
) -> tuple[list[Evaluations], dict[int, Prior]]:
    """Evaluations of each part of the game, and the priors that guided them, by output.

    Parts get coalitions of their own, so that their errors are independent and average out.
    """
    n_players, n_pairs = int(game.active.sum()), budget // 2
    games = game.split(MOST_PARTS)
    first, *later = _round_sizes(n_players, n_pairs, alone=len(games) == 1)
    parts = []
    for weight, part in games:
        drawn = np.vstack([np.ones(n_players, bool), _draw(n_players, first - 1, rng)])
        parts.append(Evaluations.of(part, with_complements(drawn), paired=True, weight=weight))

    guides: dict[int, Prior] = {}
    for count in later:
        seen = [part.coalitions[::2] for part in parts]
        if n_players <= n_pairs and all(part.looks_additive for part in parts):
            # Any design of full rank will do. Where rows are scarce, middling sizes ensure it.
            lean = -2 if n_pairs < 2 * n_players else LEAN
            chosen = [_unseen(rows, count, rng, lean)[:count] for rows in seen]
        else:
            with one_blas_thread():
                guides = {
                    k: learn([part.output(k).observed() for part in parts], guide=guides.get(k))
                    for k in _widest_outputs(parts)
                }
                chosen = [_choose(rows, list(guides.values()), count, rng) for rows in seen]
        parts = [
            known.joined(Evaluations.of(part, with_complements(new)))
            for known, (_, part), new in zip(parts, games, chosen, strict=True)
        ]
    return parts, guides


def _round_sizes(n_players: int, n_pairs: int, *, alone: bool) -> list[int]:
    """Pairs per round. Several parts learn enough from one round between them."""
    if not FEWEST_TO_LEARN_FROM < n_pairs <= capacity(n_players):
        return [n_pairs]
    if alone and FEWEST_FOR_THREE_ROUNDS <= n_pairs <= MOST_CHOSEN:
        return np.diff([0, n_pairs // 5, n_pairs // 2, n_pairs]).tolist()
    first = max(n_pairs // 3, FEWEST_TO_LEARN_FROM, n_pairs - MOST_CHOSEN)
    return [first, n_pairs - first]


def _draw(n_players: int, count: int, rng: np.random.Generator, lean: float = LEAN) -> Masks:
    """Pairs in random order. A `lean` of 1 favours extreme sizes as KernelSHAP does, and 0 none."""
    sizes = np.arange(1.0, n_players // 2 + 1)
    mass = (sizes * (n_players - sizes)) ** -lean
    return rng.permutation(draw_pairs(n_players, count, rng, mass))


def _unseen(seen: Masks, count: int, rng: np.random.Generator, lean: float = LEAN) -> Masks:
    """At least `count` new pairs, if so many are left."""
    pool = _draw(seen.shape[1], count + len(seen), rng, lean)
    return pool[~np.isin(pair_keys(pool), pair_keys(seen))]


def _widest_outputs(parts: list[Evaluations]) -> list[int]:
    leaders = np.unique(leading_outputs(parts)[0])
    widths = np.ptp(parts[0].outputs[:, leaders], axis=0)
    return leaders[np.argsort(-widths, kind="stable")[:GUIDING_OUTPUTS]].tolist()


def _choose(seen: Masks, guides: list[Prior], count: int, rng: np.random.Generator) -> Masks:
    """New pairs, of which each guide picks an equal share."""
    first = len(seen)
    for share, guide in zip(np.array_split(range(count), len(guides)), guides, strict=True):
        wanted = max(4 * len(share), FEWEST_CANDIDATES)
        pool = _unseen(seen, wanted, rng)[:wanted]
        picked = most_informative(
            guide, Points.of(seen), Points.of(pool), min(len(share), len(pool))
        )
        seen = np.vstack([seen, pool[picked]])
    return seen[first:]
