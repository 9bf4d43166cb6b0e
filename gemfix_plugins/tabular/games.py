"""The games of many rows against one table."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from gemfix_plugins.arrays import Indices
from gemfix_plugins.caching import unlocked_cached_property
from gemfix_plugins.games import ModelGame
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.games.model_game import PROBED_DRAWS
from gemfix_plugins.games.sample import Sample
from gemfix_plugins.games.sequences import Games
from gemfix_plugins.results import Context
from gemfix_plugins.tabular.alignment import as_given
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.cache import Cache, counting_rows, current_cache
from gemfix_plugins.tabular.checks import require_harmless_cast
from gemfix_plugins.tabular.journals import folder_for
from gemfix_plugins.tabular.rows import Rows, SparseRows
from gemfix_plugins.tabular.sampling import choose_sample, random_sample, require_narrow
from gemfix_plugins.tabular.screening import rows_needed
from gemfix_plugins.tabular.table import Table


class TableGames(Games[ModelGame]):
    """Each game is built when it is asked for. `background` and `rows` share their dtypes.

    Attributes
    ----------
    aligned
        The table with that background, before any call of its model.
    """

    def __init__(self, table: Table, rows: Any) -> None:
        self.background, self.rows = table.align(rows)
        first = (
            table.background.take(slice(PROBED_DRAWS)),
            self.background.take(slice(PROBED_DRAWS)),
        )
        self._casts = [
            (as_given(rows, self.rows), self.rows),
            (as_given(first[0].data, first[1]), first[1]),
        ]
        self.aligned, self._all = table.replace(background=self.background), self
        self._rows_needed: dict[int, int | None] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        position = range(len(self))[index]
        sample, context = self.sample_for(position)
        table = partial(self.take, [position])
        return self._game(position, sample=sample, context=context, like=self.probed, table=table)

    def take(self, rows: Sequence[int]) -> Self:
        """Some of the games, without checking the model again."""
        some = copy.copy(self)
        some.table, some.probed, some.rows = self.table, self.probed, self.rows.take(list(rows))
        some._rows_needed = {}
        return some

    def representatives(self) -> Sequence[ModelGame]:
        """Building the first game checks the model, and does what all of them share."""
        return [self[0]] if len(self) else []

    @unlocked_cached_property
    def table(self) -> Table:
        """With the model as the checks left it."""
        table = self.aligned.replace(model=self.probed.behaviour.model)
        for given, cast in self._casts:
            if given:
                require_harmless_cast(table, given, cast, self.probed.behaviour.noise)
        return table

    def once(self, key: Hashable, work: Callable[[Table], Any]) -> tuple[Any, int]:
        """What `work` makes of the table, for all calls and threads, and the model rows spent."""
        cache, checked = self.cache
        outcome, spent = cache.once(key, self._kept, work)
        return outcome, spent + checked

    @unlocked_cached_property
    def _kept(self) -> Table:
        """The table, whose calls its checkpoint keeps for the model that answers as this one."""
        if self._all is not self:
            return self._all._kept
        if self.table.checkpoint is None:
            return self.table
        answers, noise = self.cache[0].answers, self.probed.behaviour.noise
        return self.table.replace(journals=folder_for(self.table.checkpoint, answers, noise))

    def sample_for(self, position: int) -> tuple[Sample | None, Context]:
        """The background rows of one game, if not all, and the context that says so."""
        if not self.aligned.sampled:
            return None, replace(self.table.context, setup_rows=self.probed.context.setup_rows)
        require_narrow(self.aligned)
        predictions, _ = self.once("predictions", lambda table: table.predict(table.background))
        (sample, pool), spent = self.once("sample", partial(choose_sample, predictions=predictions))
        if position not in self._rows_needed:
            self._rows_needed[position] = rows_needed(self._kept, pool, self.rows.take([position]))
        if (size := self._rows_needed[position]) == len(self.background):
            sample = None
        elif size:
            sample, _ = self.once(size, partial(random_sample, predictions=predictions, size=size))
        context = self.table.replace(sampled=sample is not None).context
        return sample, replace(context, setup_rows=spent + len(predictions) + len(pool.draws))

    @unlocked_cached_property
    def cache(self) -> tuple[Cache, int]:
        """Work that is known to be this model's, and the model rows that showed it."""
        if self._all is not self:
            return self._all.cache
        check = partial(current_cache, rows=self.rows, noise=self.probed.behaviour.noise)
        cache, spent = counting_rows(check, self.table)
        return cache, spent + self.probed.context.setup_rows

    def count_active(self) -> Indices:
        """How many players each row's game has that can change anything, without the model."""
        table, counts, size = self.aligned, [], rows_that_fit(self.rows.n_columns)
        for start in range(0, len(self), size):
            some = self.rows.take(slice(start, start + size))
            rows, columns = np.nonzero(
                some.differs(self.background.take([0])) | ~table.constant_columns
            )
            active = np.zeros((len(some), len(table.names)), bool)
            active[rows, table.players[columns]] = True
            counts.append(active.sum(1))
        return np.concatenate(counts)

    @unlocked_cached_property
    def probed(self) -> ModelGame:
        """The first row against a few background rows, whose checks vouch for all rows."""
        count = len(self.background)
        return self._game(0, draws=np.linspace(0, count - 1, min(count, PROBED_DRAWS), dtype=int))

    @unlocked_cached_property
    def _imputer(self) -> BackgroundRows:
        return BackgroundRows(self.background, self.aligned.weights)

    def _game(self, position: int, **options: Any) -> ModelGame:
        table, imputer, row = self.aligned, self._imputer, self.rows.take([position])
        model, players = table.model, table.players if table.groups else None
        if isinstance(row, SparseRows):  # columns that hold only zeros cost nothing
            columns = np.union1d(self._filled_columns, row.data.indices)
            model = model.after(partial(SparseRows.spread, columns, row.n_columns))
            imputer = BackgroundRows(_narrow(self.background, columns), table.weights)
            row, players = _narrow(row, columns), table.players[columns]
        return ModelGame(
            model, imputer, row, row.data, table.names, players=players, link=table.link, **options
        )

    @unlocked_cached_property
    def _filled_columns(self) -> Indices:
        return np.union1d(self.background.data.indices, [0])


class MixedGames(Games[ModelGame]):
    """Rows that play against different tables. `kind_of` gives a row's table, after its key."""

    def __init__(self, games: TableGames, kind_of: Callable[[int], tuple[Hashable, Table]]) -> None:
        self.background, self.rows, self.aligned = games.background, games.rows, games.aligned
        self._games = games
        keys, tables = zip(*map(kind_of, range(len(games))), strict=True)
        members: dict[Hashable, list[int]] = {}
        for row, key in enumerate(keys):
            members.setdefault(key, []).append(row)
        self._places: dict[int, tuple[TableGames, int]] = {}
        for rows in members.values():
            alike = TableGames(tables[rows[0]], self.rows.take(rows))
            self._places |= {row: (alike, place) for place, row in enumerate(rows)}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        alike, place = self._places[range(len(self))[index]]
        return alike[place]

    def count_active(self) -> Indices:
        return self._games.count_active()

    def representatives(self) -> Sequence[ModelGame]:
        return [alike[0] for alike, place in self._places.values() if not place]


def _narrow(rows: Rows, columns: Indices) -> Rows:
    return SparseRows(rows.data[:, columns])
