"""The one progress bar, which stays away from work that ends quickly."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm

QUIET_SECONDS = 2

OnProgress = Callable[[float], Any]


def progress_bar(items: Iterable[Any] | None, total: int, title: str, *, show: bool) -> tqdm:
    return tqdm(items, total=total, desc=title, disable=not show, delay=QUIET_SECONDS)


@contextmanager
def counting_evaluations(
    title: str, budget: int | None, *, show: bool
) -> Iterator[OnProgress | None]:
    """A bar that takes fractions of evaluations. It ends full if less than `budget` is needed."""
    if not show:
        yield None
        return
    with tqdm(total=budget, desc=title, unit=" evaluations", delay=QUIET_SECONDS) as bar:
        done = 0.0

        def advance(evaluations: float) -> None:
            nonlocal done
            done += evaluations
            bar.update(round(done) - bar.n)

        yield advance
        bar.total = bar.n


class Shares:
    """Tells `on_progress` of some `evaluations`, a share of them at a time."""

    def __init__(self, on_progress: OnProgress | None, evaluations: float) -> None:
        self._on_progress, self._evaluations, self._left = on_progress, evaluations, 1.0

    def add(self, share: float) -> None:
        self._left -= share
        if self._on_progress:
            self._on_progress(share * self._evaluations)

    def finish(self) -> None:
        self.add(self._left)
