"""One-off work on a table, kept for as long as the model gives the answers that it rests on."""

import pickle
from collections.abc import Hashable
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games.checks import Behaviour
from gemfix_plugins.results.archive import FORMAT
from gemfix_plugins.store import ChangedModelError, fingerprint, require_unchanged
from gemfix_plugins.store.staleness import CHECKED_COALITIONS, CHECKED_DRAWS
from gemfix_plugins.tabular.rows import Picks, Rows, as_rows, stack
from gemfix_plugins.tabular.table import Table

_MOST_MIXES = 128


class Explained(NamedTuple):
    rows: Rows
    predictions: Floats


@dataclass(eq=False)
class Setup:
    """The `work`, and what shows whether it is still the model's.

    Attributes
    ----------
    answers, latest
        The model's on the background and on mixes of it, and on the latest rows explained.
    findings, probed_inputs
        What the probes found amiss, if anything, and what they cost.
    """

    answers: Floats = field(default_factory=lambda: np.empty((0, 0)))
    findings: tuple[bool, ...] = ()
    probed_inputs: int = 0
    latest: Explained | None = None
    work: dict[Hashable, tuple[Any, int]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """An explainer's pickle may be handed on, so it holds none of the rows explained."""
        return vars(self) | {"latest": None}


def findings_of(found: Behaviour) -> tuple[bool, ...]:
    return found.repeats is not None, found.rounding is not None, found.model.is_unbatched


class Setups:
    """An explainer's, one for each kind of table. Another release does the work again."""

    def __init__(self) -> None:
        self.by_kind: dict[Hashable, Setup] = {}

    def __getstate__(self) -> tuple[str, bytes]:
        return version(FORMAT), pickle.dumps(self.by_kind)

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        self.by_kind = pickle.loads(state[1]) if state[0] == version(FORMAT) else {}


def kind_of(table: Table) -> Hashable:
    """Tables of one kind can share their set-up.

    Whole numbers stay the same numbers beside a fraction or a gap, and so do categories beside a
    new one. Whether the model agrees is for the `Check` to say.
    """

    def in_effect(dtype: Any) -> str:
        return "number" if dtype.kind in "iu" or str(dtype).lower() == "float64" else str(dtype)

    dtypes = tuple(map(in_effect, _dtypes(table.background)))
    background = [
        type(table.background.data).__name__,
        len(table.background),
        dtypes,
        table.weights,
    ]
    model = [table.model.outputs, table.variant, table.link.outline()]
    return table.names, fingerprint([background, table.players, model])


class Check:
    """One call of the model: on the background, mixes of it, the `kept` rows and some new `rows`.

    Attributes
    ----------
    answers, predictions
        On the background and its mixes, which are the same every time, and on the new rows.
    """

    def __init__(self, table: Table, rows: Rows, kept: Setup | None) -> None:
        background, rng = table.background, np.random.default_rng(0)
        whole = np.sort(table.draw(CHECKED_DRAWS, rng)[0])
        mixes = _mixes(len(table.names), np.clip(len(whole), CHECKED_COALITIONS, _MOST_MIXES), rng)
        absent, present = rng.integers(len(background), size=(2, len(mixes)))
        latest = kept and kept.latest
        self._latest = latest if latest and _dtypes(latest.rows) == _dtypes(rows) else None
        # A change on an explained row alone is worth looking for where much work is at stake.
        n_new = min(len(rows), len(whole)) if table.sampled else 1
        new = rows.take(np.linspace(0, len(rows) - 1, n_new, dtype=int))
        parts = [background.take(present), *([self._latest.rows] if self._latest else []), new]

        self._table, self._kept, self._n_remembered = table, kept, len(whole)
        self._present = as_rows(stack([part.data for part in parts]))
        ends = np.repeat([[False], [True]], len(table.names), axis=1)
        self._coalitions, n_explained = np.vstack([ends, mixes]), len(self._present) - len(mixes)
        self._picks = Picks(
            np.r_[np.zeros_like(whole), 2 + np.arange(len(mixes)), np.ones(n_explained, np.intp)],
            np.r_[whole, absent, np.zeros(n_explained, np.intp)],
            np.r_[np.zeros_like(whole), np.arange(len(self._present))],
        )
        self._fresh = self._ask(np.arange(len(self._picks.background)))
        self.answers, self.predictions = self._fresh[:-n_explained], self._fresh[-len(new) :]

    @property
    def n_rows(self) -> int:
        """Its cost, less the rows that are asked only because of earlier calls."""
        return len(self.answers) + len(self.predictions)

    def holds(self, noise: Floats | None = None, *, allows_scatter: bool) -> bool:
        """Whether the kept answers do, with or without what the model's own repeats differ by."""
        if self._kept is None:
            return False
        latest = [self._latest.predictions] if self._latest else []
        kept = np.vstack([self._kept.answers, *latest])
        try:
            return (
                require_unchanged(kept, self._fresh[: len(kept)], self._ask, noise)
                or allows_scatter
            )
        except ChangedModelError:
            return False

    def explained(self) -> Explained:
        """The latest rows, the new ones among them."""
        count = min(self._n_remembered, len(self._fresh) - len(self.answers))
        return Explained(self._present.take(slice(-count, None)), self._fresh[-count:])

    def _ask(self, some: Indices) -> Floats:
        table, picks = self._table, self._picks.take(some)
        return table.predict_mixed(table.background, self._present, self._coalitions, picks)


def _mixes(n_players: int, count: int, rng: np.random.Generator) -> Masks:
    """The binary digits of the players' numbers tell each from every other. The rest are random."""
    digits = (np.arange(n_players) >> np.arange((n_players - 1).bit_length())[:, None]) % 2 == 1
    drawn = rng.integers(2, size=(max(count - 2 * len(digits), 0), n_players), dtype=bool)
    return np.vstack([digits, ~digits, drawn])


def _dtypes(rows: Rows) -> list[Any]:
    return list(rows.data.dtypes) if isinstance(rows.data, pd.DataFrame) else [rows.data.dtype]
