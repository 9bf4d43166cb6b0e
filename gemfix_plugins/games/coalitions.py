"""Draw coalitions."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.results.quadrature import log_binomials

_PLENTY = 1e9
_LONE_PROBES = 4
_RARELY_REPEATS = 8  # with so many times more possible inputs than coalitions


def all_coalitions(n_players: int) -> Masks:
    """Every coalition; bit j of a row's position is player j."""
    positions = np.arange(2**n_players, dtype="<u4").view(np.uint8).reshape(-1, 4)
    return np.unpackbits(positions, axis=1, bitorder="little")[:, :n_players].astype(bool)


def as_masks(sets: Sequence[Sequence[int]], n_players: int) -> Masks:
    """One row for each set of players."""
    masks = np.zeros((len(sets), n_players), bool)
    for mask, players in zip(masks, sets, strict=True):
        mask[list(players)] = True
    return masks


def subsets_of(players: Sequence[int], n_players: int) -> tuple[Masks, Floats]:
    """Every subset of `players`, and the signs that sum their values to its Möbius coefficient."""
    subsets = np.zeros((2 ** len(players), n_players), bool)
    subsets[:, list(players)] = all_coalitions(len(players))
    return subsets, (-1.0) ** (len(players) - subsets.sum(1))


def row_keys(coalitions: Masks) -> np.ndarray:
    """One sortable key per coalition."""
    packed = np.ascontiguousarray(np.packbits(coalitions, axis=1))
    return packed.view(f"V{packed.shape[1]}").ravel()


def pair_keys(coalitions: Masks) -> np.ndarray:
    """Keys that a coalition shares with its complement."""
    return row_keys(coalitions ^ coalitions[:, :1])


def with_complements(coalitions: Masks) -> Masks:
    """Each coalition followed by its complement."""
    return np.stack([coalitions, ~coalitions], axis=1).reshape(-1, coalitions.shape[1])


def drop_repeats(coalitions: Masks) -> Masks:
    """Each coalition once, in the order in which they first occur."""
    return coalitions[np.sort(np.unique(row_keys(coalitions), return_index=True)[1])]


def merge_repeats(coalitions: Masks, outputs: Floats) -> tuple[Masks, Floats, Indices]:
    """The distinct coalitions, their mean outputs, and each given row's place among them."""
    _, first, places, counts = np.unique(row_keys(coalitions), True, True, True)
    # Summing differences leaves equal repeats exact.
    shifts = np.zeros((len(first), outputs.shape[1]))
    np.add.at(shifts, places, outputs - outputs[first][places])
    return coalitions[first], outputs[first] + shifts / counts[:, None], places


def probe_coalitions(n_players: int) -> Masks:
    """The full and the empty coalition, two halves and a few lone players, each once."""
    if not n_players:
        return np.ones((1, 0), bool)
    players = np.arange(n_players)
    lone = np.linspace(0, n_players - 1, _LONE_PROBES).round()[:, None] == players
    return drop_repeats(np.vstack([players >= 0, players < 0, players % 2 == [[0], [1]], lone]))


def distinct_inputs(coalitions: Masks, differs: Masks) -> tuple[Indices, Indices]:
    """Of every coalition with every draw: those that give distinct inputs, and each one's place.

    `coalitions` is ``(n, strata, players)``, and `differs` says where each draw is not the example.
    """
    (count, n_strata, _), n_draws = coalitions.shape, len(differs)
    inputs, possible = np.arange(count * n_draws), 2.0 ** np.minimum(differs.sum(1), 62)
    few = np.flatnonzero(possible < _RARELY_REPEATS * count)
    if n_draws == 1 or not len(few):
        return inputs, inputs
    # Number each draw's inputs by the bits of the players that differ; keep each first.
    bits = 2.0 ** differs[few].cumsum(1) / 2 * differs[few]
    numbers = np.empty((count, len(few)), np.intp)
    for stratum in np.unique(few % n_strata):
        own = few % n_strata == stratum
        numbers[:, own] = coalitions[:, stratum] @ bits[own].T
    numbers += (possible[few].cumsum() - possible[few]).astype(np.intp)
    first, by_number = inputs.reshape(count, n_draws).copy(), np.full(numbers.max() + 1, inputs[-1])
    np.minimum.at(by_number, numbers.ravel(), first[:, few].ravel())
    first[:, few] = by_number[numbers]
    is_first = first.ravel() == inputs
    return inputs[is_first], is_first.cumsum()[first.ravel()] - 1


def are_full(coalitions: Masks) -> Masks:
    """``coalitions.all(1)``, as a comparison of bytes, which is much quicker for short rows."""
    if not (width := coalitions.shape[1]):
        return np.ones(len(coalitions), bool)
    return np.ascontiguousarray(coalitions).view(f"S{width}").ravel() == b"\1" * width


def draw_pairs(n_players: int, count: int, rng: np.random.Generator, lean: float = 0) -> Masks:
    """The smaller side of up to `count` distinct complementary pairs, none of them trivial.

    A `lean` of 1 favours extreme sizes as KernelSHAP does, and 0 none. A size that runs out of
    coalitions hands its share to the others.
    """
    sizes = np.arange(1, n_players // 2 + 1)
    sides = np.where(2 * sizes == n_players, 0.5, 1.0)
    room = np.rint(np.exp(np.minimum(log_binomials(n_players)[sizes], np.log(_PLENTY))) * sides)
    mass = sides * (sizes * (n_players - sizes)) ** -float(lean)
    quotas = _share_out(min(count, room.sum()), mass, room, rng)
    scarce = room < 3 * quotas
    listed = [
        _list_size(n_players, size, rng)[:quota]
        for size, quota in zip(sizes[scarce], quotas[scarce], strict=True)
    ]
    drawn = _draw_distinct(n_players, np.repeat(sizes[~scarce], quotas[~scarce]), rng)
    return np.vstack([*listed, drawn])


def unseen_pairs(seen: Masks, count: int, rng: np.random.Generator, lean: float) -> Masks:
    """`count` shuffled pairs without a side among `seen`, if so many are left."""
    if count <= 0:
        return seen[:0]
    known = np.unique(pair_keys(seen))
    pool = rng.permutation(draw_pairs(seen.shape[1], count + len(known) - 1, rng, lean))
    return pool[~np.isin(pair_keys(pool), known)][:count]


def with_more_pairs(
    earlier: Masks, budget: int, rng: np.random.Generator, lean: float = 0
) -> Masks:
    """The `earlier` coalitions, then as many new complementary pairs as `budget` has room for."""
    drawn = unseen_pairs(earlier, (budget - len(earlier)) // 2, rng, lean)
    return np.vstack([earlier, with_complements(drawn)])


def _share_out(count: float, mass: Floats, room: Floats, rng: np.random.Generator) -> Indices:
    """Whole numbers that sum to `count`, in proportion to `mass` but never above `room`."""
    full = np.zeros(len(room), bool)
    while not full.all():
        shares = mass * (count - room[full].sum()) / mass[~full].sum()
        if not (overflow := ~full & (shares >= room)).any():
            edges = np.cumsum(np.r_[rng.uniform(0.01, 0.99), np.where(full, room, shares)])
            return np.diff(np.floor(edges)).astype(np.intp)
        full |= overflow
    return room.astype(np.intp)


def _list_size(n_players: int, size: int, rng: np.random.Generator) -> Masks:
    """Every pair with a side of this size, shuffled."""
    members = np.array(list(combinations(range(n_players), size)))
    if 2 * size == n_players:
        members = members[members[:, 0] == 0]
    block = np.zeros((len(members), n_players), bool)
    np.put_along_axis(block, rng.permutation(members), True, axis=1)
    return block


def _draw_distinct(n_players: int, sizes: Indices, rng: np.random.Generator) -> Masks:
    block = np.zeros((len(sizes), n_players), bool)
    redraw = np.ones(len(sizes), bool)
    while redraw.any():
        block[redraw] = rng.permuted(np.arange(n_players) < sizes[redraw, None], axis=1)
        redraw[:] = True
        redraw[np.unique(pair_keys(block), return_index=True)[1]] = False
    return block
