"""Choose a sample that stands for a large background."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.effects import main_effects

if TYPE_CHECKING:
    from gemfix_plugins.games.table import Table

POOL = 2048
PROBES = 48


@dataclass(frozen=True, eq=False)
class Sample:
    """Background rows in use.

    Attributes
    ----------
    effects
        ``(rows, players, outputs)``, on the link's scale: how far each cell moves the output
        from the whole background's mean. Taking these off leaves no sampling error in an additive
        model, and makes the base value the whole background's.
    """

    SIZE: ClassVar[int] = 100

    rows: Indices
    effects: Floats


def choose_sample(table: Table) -> Sample:
    """Rows whose mean output matches the background's on trial mixes of other rows.

    The choice belongs to the table and no seed changes it, so every back end gets the same game.
    """
    rng, count = np.random.default_rng(0), len(table.background)
    size = min(count, POOL, max(2**23 // (len(table.names) * table.n_outputs), 2 * Sample.SIZE))
    pool = rng.choice(count, size, replace=False)
    effects = main_effects(table, pool, rng)
    features = [_probe(table, pool, effects, rng), effects]
    scaled = [block.reshape(size, -1) / (np.linalg.norm(block) or 1) for block in features]
    chosen = rng.permutation(_thin(np.c_[scaled[0], scaled[1] / 2], rng))
    return Sample(pool[chosen], _closing_gap(table, pool[chosen], effects[chosen]))


def _probe(table: Table, pool: Indices, effects: Floats, rng: np.random.Generator) -> Floats:
    """``(pool, probes, outputs)``: centred outputs on random mixes, less the main effects."""
    coalitions = rng.random((PROBES, len(table.names))) < rng.uniform(0, 0.8, (PROBES, 1))
    outputs = [
        table.predict_mixed(
            table.background, table.background.take([row]), coalitions, np.full(len(pool), k), pool
        )
        for k, row in enumerate(rng.integers(len(table.background), size=PROBES))
    ]
    left = np.stack(outputs, axis=1) - ~coalitions @ effects
    return left - left.mean(0)


def _thin(features: Floats, rng: np.random.Generator) -> Indices:
    """Rows whose centred features sum to nearly zero, by dropping one of each pair in rounds.

    Paired rows are equally far from the centre, so the sample keeps its outliers.
    """
    kept = np.argsort(np.einsum("nf,nf->n", features, features), kind="stable")
    while (surplus := len(kept) - Sample.SIZE) > 0:
        firsts = 2 * rng.permutation(len(kept) // 2)[:surplus] + len(kept) % 2
        dropped = firsts + rng.integers(2, size=len(firsts))
        total = features[np.delete(kept, dropped)].sum(0)
        for pair in np.tile(np.argsort(-firsts), 3):
            other = 2 * firsts[pair] + 1 - dropped[pair]
            change = features[kept[dropped[pair]]] - features[kept[other]]
            if change @ (2 * total + change) < 0:
                total, dropped[pair] = total + change, other
        kept = np.delete(kept, dropped)
    return kept


def _closing_gap(table: Table, rows: Indices, effects: Floats) -> Floats:
    """`effects` on the link's scale, shifted so that they account for the sample's whole offset."""
    predictions = table.predictions.reshape(len(table.background), -1)
    base, own = predictions.mean(0), predictions[rows].mean(0)
    effects = effects * table.link.slope(base)
    gap = table.link(own) - table.link(base) - effects.mean(0).sum(0)
    varying = np.isin(np.arange(len(table.names)), table.players[~table.constant_columns])
    shares = np.mean(effects**2, axis=0) + 1e-300 * varying[:, None]
    return effects + gap * shares / np.maximum(shares.sum(0), 1e-300)
