"""One-off work on a table, kept for as long as the model gives the answers that it rests on."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.agreement import agree
from gemfix_plugins.tabular.rows import Picks, Rows, as_rows, stack
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.threads import lock_for

CHECKED_ROWS = 1024
"""So many rows miss a change on 1% of the background once in 30,000 times."""

_CHECKED_MIXES = 128
_UNCHANGED = 1e-4  # as a share of an output's range


@dataclass(eq=False)
class Cache:
    """The model's `answers` on the background and on the latest rows `explained`, and the work."""

    settings: Any
    answers: Floats
    explained: Rows
    predictions: Floats
    work: dict[Hashable, tuple[Any, int]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        """An explainer's pickle may be handed on, so it holds none of the rows explained."""
        none = np.empty(0, np.intp)
        return vars(self) | {
            "explained": self.explained.take(none),
            "predictions": self.predictions[none],
        }

    def once(self, key: Hashable, table: Table, work: Callable[[Table], Any]) -> tuple[Any, int]:
        with lock_for(self):
            if key not in self.work:
                self.work[key] = counting_rows(work, table)
        return self.work[key]


def counting_rows(work: Callable[[Table], Any], table: Table) -> tuple[Any, int]:
    """What `work` makes of the table, and the model rows that it took."""
    counts: list[int] = []
    return work(table.replace(model=replace(table.model, on_call=counts.append))), sum(counts)


def background_answers(table: Table) -> Floats:
    """``(n, outputs)`` on the same background rows every time, and on some mixes of them."""
    rng, background = np.random.default_rng(0), table.background
    mixed = mixed_answers(table, background, rng)
    whole = table.predict(background.take(np.sort(table.draw(CHECKED_ROWS, rng)[0])))
    return np.vstack([whole.reshape(len(whole), -1), mixed])


def mixed_answers(table: Table, rows: Rows, rng: np.random.Generator) -> Floats:
    """On mixes of `rows` and the background, where models that agree on whole rows may differ."""
    first, second = (
        rng.integers(len(own), size=_CHECKED_MIXES) for own in (table.background, rows)
    )
    coalitions = rng.random((_CHECKED_MIXES, len(table.names))) < 0.5
    return table.predict_mixed(table.background, rows, coalitions, Picks(None, first, second))


def current_cache(table: Table, rows: Rows, noise: Floats | None) -> Cache:
    """The table's cache, or a new one if the model has changed. It then also remembers `rows`."""
    background, rows = table.background, rows.take(_some_of(len(rows)))
    dtypes = getattr(background.data, "dtypes", None)
    layout = list(dtypes) if dtypes is not None else background.data.dtype
    settings = [type(background.data), len(background), repr(layout), table.names, noise is None]
    answers = background_answers(table)

    def ask(some: Rows) -> Floats:
        return table.predict(some).reshape(len(some), -1)

    def same(then: Floats, now: Floats) -> bool:
        return agree(then, now, among=answers, noise=noise, share=_UNCHANGED)

    with lock_for(table.caches):
        cache, key = table.caches.get(table.model.outputs), table.model.outputs
        if (
            cache
            and cache.settings == settings
            and same(cache.answers, answers)
            and (not len(cache.explained) or same(cache.predictions, ask(cache.explained)))
        ):
            latest = slice(-CHECKED_ROWS, None)
            cache.predictions = np.vstack([cache.predictions, ask(rows)])[latest]
            cache.explained = as_rows(stack([cache.explained.data, rows.data])).take(latest)
        else:
            cache = table.caches[key] = Cache(settings, answers, rows, ask(rows))
    return cache


def _some_of(count: int) -> Indices:
    return np.sort(np.random.default_rng(0).choice(count, min(count, CHECKED_ROWS), replace=False))
