"""One section of the store: the evaluations of one game, or of one table's mixed rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.caching import unlocked_cached_property
from gemfix_plugins.results import Name
from gemfix_plugins.store.database import Record, Store
from gemfix_plugins.store.keys import Keys, sortable
from gemfix_plugins.store.staleness import (
    CHECKED_DRAWS,
    ChangedModelError,
    inputs_to_check,
    require_unchanged,
)

Keep = Callable[[slice, Floats], Any]
"""Takes the outputs of some of the inputs, as their batch finishes."""


class Section:
    """What `store` holds under `name` now. What is written later is not served from here.

    So a run asks the model for the same inputs whether or not it is being kept.

    Attributes
    ----------
    records
        From the latest ``start`` on. A second one says that the answers before it were unsafe.
    """

    def __init__(self, store: Store, name: str) -> None:
        self.store, self.name, records = store, name, store.read(name)
        starts = [at for at, record in enumerate(records) if record.kind == "start"]
        self.records = records[max(starts, default=0) :]

    @property
    def start(self) -> Record | None:
        """Its note describes the game, and its outputs are the prediction, if there is one."""
        return next((record for record in self.records[:1] if record.kind == "start"), None)

    @unlocked_cached_property
    def evaluations(self) -> tuple[Keys, Floats] | None:
        batches = [(r.keys, r.outputs) for r in self.records if r.kind == "outputs"]
        if not batches:
            return None
        keys, outputs = zip(*batches, strict=True)
        return np.concatenate(keys), np.concatenate(outputs)

    def write(self, *records: Record) -> None:
        self.store.write([(self.name, record) for record in records])

    def keep(self, keys: Keys, outputs: Floats) -> None:
        self.write(Record("outputs", keys=keys, outputs=outputs))

    def recall(self, keys: Keys, *, is_random: bool = False) -> tuple[Indices, Floats | None]:
        """Which `keys` are missing, and the outputs of the others, among placeholders.

        An input that was asked several times has its answers in turn. Once they are used up, a
        random model must be asked again.
        """
        if self.evaluations is None:
            return np.arange(len(keys)), None
        known, rows, n_served = self._index
        order = np.argsort(asked := sortable(keys), kind="stable")
        asked = asked[order]
        first, stop = known.searchsorted(asked), known.searchsorted(asked, "right")
        is_known = first < stop
        earlier_copies = np.arange(len(asked)) - asked.searchsorted(asked)
        turns = first + n_served[first] + earlier_copies
        n_served += np.bincount(first[is_known], minlength=len(n_served))
        has_turn = turns < stop
        places = np.empty(len(keys), np.intp)
        places[order] = np.where(has_turn, turns, first)
        is_missing = ~has_turn if is_random else ~is_known
        return np.sort(order[is_missing]), self.evaluations[1][rows.take(places, mode="clip")]

    def fill(
        self, keys: Keys, predict: Callable[[Indices, Keep], Floats], *, is_random: bool = False
    ) -> Floats:
        """An output for each key. `predict` gets the positions of those that are missing."""
        missing, outputs = self.recall(keys, is_random=is_random)

        def keep(rows: slice, batch: Floats) -> None:
            self.keep(keys[missing[rows]], batch)

        if outputs is None:
            return predict(missing, keep)
        if len(missing):
            outputs[missing] = predict(missing, keep)
        return outputs

    def check(
        self,
        ask: Callable[[Keys], Floats],
        n_players: int,
        *,
        prediction: Floats | None = None,
        noise: Floats | None = None,
        most_draws: int = CHECKED_DRAWS,
        rows_per_input: int = 1,
    ) -> bool:
        """Refuse a model that has changed; see `require_unchanged`, whose answer this gives.

        `ask` gives the model's outputs for some keys, and `prediction` is its present one.
        """
        if self.name in self.store.checked or self.evaluations is None:
            self.store.checked.setdefault(self.name, 0)
            return True
        keys, kept = self.evaluations[0], self.evaluations[1].reshape(len(self.evaluations[0]), -1)
        chosen, n_asked = inputs_to_check(keys, kept[:, 0], n_players, most_draws), 0
        keys, kept = keys[chosen], kept[chosen]

        def ask_for(some: Indices) -> Floats:
            nonlocal n_asked
            n_asked += len(some)
            return ask(keys[some]).reshape(len(some), -1)

        fresh = ask_for(np.arange(len(keys)))
        if prediction is not None and self.start and self.start.outputs.size:
            nobody_absent = np.zeros_like(keys[:1])
            keys, n_asked = np.vstack([keys, nobody_absent]), n_asked + 1
            kept = np.vstack([kept, self.start.outputs.reshape(1, -1)])
            fresh = np.vstack([fresh, prediction.reshape(1, -1)])
        try:
            is_same = require_unchanged(kept, fresh, ask_for, noise)
        except ChangedModelError as error:
            raise self.store.stale(str(error)) from None
        self.store.checked[self.name] = n_asked * rows_per_input
        return is_same

    def open_game(
        self, ask: Callable[[Keys], Floats], names: Sequence[Name], **options: Any
    ) -> None:
        """`check` a game of the players with these `names`, and start its section if it is new."""
        self.check(ask, len(names), **options)
        if self.start is None:
            self.write(start_record(len(names), names))

    @unlocked_cached_property
    def _index(self) -> tuple[np.ndarray, Indices, Indices]:
        """The keys in order, each one's row, and how often each has been served."""
        assert self.evaluations is not None
        rows = np.argsort(keys := sortable(self.evaluations[0]), kind="stable")
        return keys[rows], rows, np.zeros(len(keys) + 1, np.intp)


def start_record(
    n_players: int, names: Sequence[Name] | None, prediction: Floats | None = None, **facts: Any
) -> Record:
    """What a game's section starts with: the players that its keys cover, and any other `facts`."""
    note = {"n_players": int(n_players), "names": names and list(names), **facts}
    return Record("start", note, outputs=np.empty(0) if prediction is None else prediction)
