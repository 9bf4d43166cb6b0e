"""The game of one row against a background: the mean output with absent cells replaced."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.base import Game
from gemfix_plugins.games.noise import REPEATS_TO_MEASURE, noise_level
from gemfix_plugins.games.strata import RowGroups, unit_gaps
from gemfix_plugins.tabular.rows import Rows
from gemfix_plugins.tabular.sampling import Sample
from gemfix_plugins.tabular.table import Table

_ERROR_DRAWS = 12
_CELLS_PER_BATCH = 2**23


class TableGames(Sequence["TabularGame"]):
    """The games of some rows against one table. `background` and `rows` share their dtypes."""

    def __init__(self, table: Table, rows: Any) -> None:
        self.table = table
        self.background, self.rows = table.align(rows)
        self._partners: dict[int, Rows] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        row = self.rows.take([range(len(self))[index]])
        # One probe is not enough: dropout leaves a row of zeros alone.
        self.table.prepare(row, self.background, repeats=REPEATS_TO_MEASURE)
        if self.table.sampled:
            return SampledGame(self, self.table.sample, row)
        return TabularGame(self.table, self.background, row)

    def partners_in(self, sample: Sample) -> Rows:
        if len(sample.rows) not in self._partners:
            self._partners[len(sample.rows)] = self.background.take(sample.rows)
        return self._partners[len(sample.rows)]


class TabularGame(Game):
    """`row` supplies the present cells, and each of `partners` in turn the absent ones."""

    def __init__(self, table: Table, partners: Rows, row: Rows) -> None:
        self.table, self.partners, self.row = table, partners, row
        self.weights = np.ones(len(partners))
        self.differs = np.zeros((len(partners), len(table.names)), bool)
        differing, columns = np.nonzero(partners.differs(row))
        self.differs[differing, table.players[columns]] = True
        cells = max(partners.n_columns, 8 * len(partners) * table.n_outputs)
        super().__init__(
            len(table.names),
            names=table.names,
            context=table.context,
            batch_size=max(_CELLS_PER_BATCH // cells, 1),
            link=replace(table.link),
            active=np.any(self.differs, axis=0),
        )
        self.has_output_axis = table.has_output_axis
        if table.noisy:
            probes = (partial(self._repeat, rows) for rows in (row, partners))
            self.noise = noise_level(*probes) / np.sqrt(len(partners))
            spent = self.context.setup_rows + 2 * REPEATS_TO_MEASURE
            self.context = replace(self.context, setup_rows=spent)

    def evaluate(self, coalitions: Masks) -> Floats:
        means = self.by_partner(coalitions).mean(1)
        return means if self.has_output_axis else means[:, 0]

    def by_partner(self, coalitions: Masks) -> Floats:
        """``(coalitions, partners, outputs)``. A mixed row that repeats reaches the model once.

        With coalitions ``(n, groups, players)``, the partners take the groups' in turn.
        """
        count, n_partners = len(coalitions), len(self.partners)
        coalitions = coalitions if coalitions.ndim == 3 else coalitions[:, None]
        n_groups = coalitions.shape[1]
        first = places = np.arange(count * n_partners)
        differing = self.differs.sum(1)
        if not self.table.noisy and differing.min() < 2 * np.log2(count):
            # Number each partner's distinct mixes by the bits of the cells that differ.
            few = np.flatnonzero(differing < 32)
            bits = 2.0 ** self.differs[few].cumsum(1) / 2 * self.differs[few]
            mixes = np.tile(np.arange(count, dtype=float), (n_partners, 1))
            for group in np.unique(few % n_groups):
                own = few % n_groups == group
                mixes[few[own]] = bits[own] @ coalitions[:, group].T
            mixes += 2**32 * np.arange(n_partners)[:, None]
            _, first, places = np.unique(mixes.T.ravel(), True, True)
        rows, partners = np.divmod(first, n_partners)
        flat = coalitions.reshape(count * n_groups, self.n_players)
        masks = rows * n_groups + partners % n_groups
        if not self.table.noisy and len(alike := np.flatnonzero(np.all(flat, axis=1)[masks])) > 1:
            # The full coalition is the row itself, whatever the partner.
            sources = np.arange(len(masks))
            sources[alike] = alike[0]
            kept, sources = np.unique(sources, return_inverse=True)
            masks, partners, places = masks[kept], partners[kept], sources[places]
        outputs = self.table.predict_mixed(self.partners, self.row, flat, masks, partners)
        return outputs[places].reshape(count, n_partners, -1)

    def split(self, count: int) -> Sequence[tuple[float, Game]]:
        if self.link.function is not None:  # a link of a mean is no mean of links
            return [(1.0, self)]
        return PartnerGroups(self, min(count, len(self.partners)))

    def tabulate(self) -> TableGames | None:
        return TableGames(self.table, self.row)

    def _repeat(self, rows: Rows, count: int) -> Floats:
        return self.link(self.table.repeat(rows, count))

    def among(self, partners: Indices) -> Self:
        part = copy.copy(self)
        part.partners, part.differs = self.partners.take(partners), self.differs[partners]
        part.weights = self.weights[partners]
        if self.noise is not None:
            part.noise = self.noise * np.sqrt(len(self.partners) / len(partners))
        return part


class SampledGame(TabularGame):
    """The partners are a `sample`, corrected to stand for the whole background."""

    def __init__(self, games: TableGames, sample: Sample, row: Rows) -> None:
        super().__init__(games.table, games.partners_in(sample), row)
        self._games, self.sample = games, sample
        self.weights, self.unsampled, self.effects = (
            sample.weights,
            sample.unsampled,
            sample.effects,
        )
        self.active |= self.effects.any((0, 2))

    def from_wider_sample(self) -> tuple[int, Game] | None:
        if (wider := self.sample.wider) is None:
            return None
        return -(-len(wider.rows) // Sample.SIZE), SampledGame(self._games, wider, self.row)

    def __call__(self, coalitions: Masks) -> Floats:
        return self.with_errors(coalitions)[0]

    def with_errors(self, coalitions: Masks) -> tuple[Floats, Floats]:
        batches = np.split(coalitions, range(self.batch_size, len(coalitions), self.batch_size))
        values, errors = zip(*map(self._corrected, batches), strict=True)
        return np.concatenate(values), np.concatenate(errors)

    def _corrected(self, coalitions: Masks) -> tuple[Floats, Floats]:
        outputs = self.by_partner(coalitions)
        effects = np.tensordot(~coalitions, self.effects, (1, 1))
        average = partial(np.average, axis=1, keepdims=True)
        means, offsets = (average(part, weights=self.weights) for part in (outputs, effects))
        unsampled = self.unsampled
        deviations = (outputs - means) * self.link.slope(means) - effects
        deviations -= average(deviations, weights=self.weights * unsampled)
        shares = self.weights / self.weights.sum() * np.sqrt(unsampled * _ERROR_DRAWS)
        draws = np.eye(_ERROR_DRAWS)[:, np.arange(len(shares)) % _ERROR_DRAWS] * shares
        doubt = ~coalitions @ self.sample.shifts
        return (self.link(means) - offsets)[:, 0], draws @ deviations + doubt[:, None]

    def among(self, partners: Indices) -> Self:
        part = super().among(partners)
        part.effects, part.unsampled = self.effects[partners], self.unsampled[partners]
        return part


class PartnerGroups(RowGroups):
    """Groups of a game's partners, which one model call evaluates."""

    whole: TabularGame

    def __init__(self, whole: TabularGame, count: int) -> None:
        super().__init__(whole, whole.weights, count)
        if isinstance(whole, SampledGame):
            self.unsampled = self.means @ whole.unsampled
            self.offsets = np.tensordot(self.means, whole.effects[:, whole.active], 1)
            self.offset_std = np.abs(whole.sample.shifts[whole.active])

    def evaluate(self, coalitions: Masks) -> Floats:
        whole = self.whole
        size = max(min(whole.batch_size, 4 * _CELLS_PER_BATCH // len(self) // whole.n_players), 1)
        batches = np.split(coalitions, range(size, len(coalitions), size))
        by_partner = (whole.by_partner(whole.widen(batch)) for batch in batches)
        return np.concatenate([np.tensordot(v, self.means, (1, 1)).mT for v in by_partner])

    def covariates(self) -> Floats:
        whole, players = self.whole, self.whole.table.players
        columns = np.flatnonzero(whole.active[players])
        with np.errstate(all="ignore"):
            gaps = unit_gaps(whole.partners.numbers(columns) - whole.row.numbers(columns))
        by_player = np.zeros((whole.active.sum(), len(gaps)))
        np.add.at(by_player, whole.active.cumsum()[players[columns]] - 1, gaps.T)
        return self.traits_from(whole.differs[:, whole.active], by_player.T)
