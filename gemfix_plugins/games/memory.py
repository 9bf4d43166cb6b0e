"""What one game's model has already answered, so that no input is paid for twice.

A run that is repeated asks for the same inputs in the same order, and finds them here. A run
with another budget also learns which coalitions the runs before it chose, and goes on from them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.coalitions import drop_repeats
from gemfix_plugins.games.journal import Entry, Journal

Keys = np.ndarray
"""``(n, bytes)``: a row for each model input."""
OnBatch = Callable[[slice, Floats], Any]

_DRAW = np.dtype("<u4")


def keys_of(absent: np.ndarray, draws: Indices) -> Keys:
    """From the packed bits of the absent players, and the imputer's draw that stands in."""
    return np.c_[draws.astype(_DRAW)[:, None].view(np.uint8), absent]


def read_keys(keys: Keys, n_players: int) -> tuple[Masks, Indices]:
    """Each key's coalition and draw."""
    draws, absent = np.hsplit(keys, [_DRAW.itemsize])
    coalitions = np.unpackbits(absent, axis=1, count=n_players) == 0
    return coalitions, draws.copy().view(_DRAW).ravel().astype(np.intp)


class Outputs:
    """The model's outputs by key: those in the `journal`'s `entries`, which new ones then join."""

    def __init__(self, journal: Journal, entries: list[Entry]) -> None:
        self._journal, self._keys = journal, np.empty(0, "S1")
        if batches := batches_in(entries):
            keys, outputs = map(np.concatenate, zip(*batches, strict=True))
            order = np.argsort(_sortable(keys), kind="stable")
            self._keys, self._outputs = _sortable(keys)[order], outputs[order]
        self._n_served = np.zeros(len(self._keys) + 1, np.intp)

    def fill(
        self, keys: Keys, predict: Callable[[Indices, OnBatch], Floats], *, is_random: bool = False
    ) -> Floats:
        """An output for each key. `predict` gets the positions of those that are not known."""
        places = self._find(keys, is_random)
        if not len(missing := np.flatnonzero(places < 0)):
            return self._outputs[places]

        def keep(rows: slice, outputs: Floats) -> None:
            self._journal.append("outputs", keys[missing[rows]], outputs)

        fresh = predict(missing, keep)
        if len(missing) == len(keys):
            return fresh
        outputs = self._outputs[places]
        outputs[missing] = fresh
        return outputs

    def _find(self, keys: Keys, is_random: bool) -> Indices:
        """Each key's place, or -1. An input that was asked several times has its answers in turn.

        Once they are used up, a random model must be asked again.
        """
        if not len(self._keys):
            return np.full(len(keys), -1)
        order = np.argsort(asked := _sortable(keys), kind="stable")
        asked, places = asked[order], np.empty(len(keys), np.intp)
        first, stop = self._keys.searchsorted(asked), self._keys.searchsorted(asked, "right")
        is_known = first < stop
        turns = first + self._n_served[first] + np.arange(len(asked)) - asked.searchsorted(asked)
        self._n_served += np.bincount(first[is_known], minlength=len(self._n_served))
        places[order] = np.where(turns < stop, turns, np.where(is_known > is_random, first, -1))
        return places


class Memory:
    """One game's `journal`, for a run that has these `settings`.

    Attributes
    ----------
    active
        The players that keys and coalitions cover.
    plans
        What `note_plan` was given in the runs before the first one with these settings.
    """

    def __init__(self, journal: Journal, active: Masks, settings: str) -> None:
        self.journal, self.active, self.settings = journal, active, settings
        entries, self._is_designing = since_last_model(journal), True
        if (start := _start_of(settings, entries)) is None:
            journal.append("run", note=settings)
        self._before = entries[:start]
        self.plans = [entry.note for entry in self._before if entry.kind == "plan"]
        self.outputs = Outputs(journal, entries)

    def earlier(self, budget: int) -> Masks | None:
        """Up to `budget` coalitions that those runs chose, the full and the empty one first."""
        if not (chosen := [entry.arrays[0] for entry in self._before if entry.kind == "design"]):
            return None
        count = int(self.active.sum())
        ends = np.repeat([[True], [False]], count, axis=1)
        bits = np.unpackbits(np.vstack(chosen), axis=1, count=count).view(bool)
        coalitions = drop_repeats(np.vstack([ends, bits]))
        return coalitions if len(coalitions) <= budget else coalitions[: budget // 2 * 2]

    def note_coalitions(self, coalitions: Masks) -> None:
        """Coalitions of all players, which are about to be evaluated."""
        if self._is_designing:
            self.journal.append("design", np.packbits(coalitions[:, self.active], axis=1))

    def note_plan(self, plan: Any) -> None:
        """For a design that is no list of coalitions: anything that JSON takes."""
        self.journal.append("plan", note=plan)

    def end_design(self) -> None:
        """Further coalitions, such as those that confirm a term, are no start for a later run."""
        self._is_designing = False


def since_last_model(journal: Journal) -> list[Entry]:
    """The entries that hold. A later entry on the model says that its batches proved unsafe."""
    starts = [at for at, entry in enumerate(journal.entries) if entry.kind == "model"]
    return journal.entries[max(starts, default=0) :]


def batches_in(entries: list[Entry]) -> list[tuple[np.ndarray, ...]]:
    """The keys and the outputs of each."""
    return [entry.arrays for entry in entries if entry.kind == "outputs"]


def has_run(journal: Journal, settings: str) -> bool:
    return _start_of(settings, since_last_model(journal)) is not None


def _start_of(settings: str, entries: list[Entry]) -> int | None:
    return next((at for at, entry in enumerate(entries) if entry[:2] == ("run", settings)), None)


def _sortable(keys: Keys) -> np.ndarray:
    return np.ascontiguousarray(keys).view(f"S{keys.shape[1]}").ravel()
