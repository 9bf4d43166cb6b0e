"""One call's way of getting through its rows."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

from joblib import effective_n_jobs

from gemfix_plugins.games.calls import require_n_jobs
from gemfix_plugins.progress import progress_bar
from gemfix_plugins.runs.workers import Outcomes, in_workers
from gemfix_plugins.store import Database, Store

_CHUNKS = 256  # little is lost when a run is cut short
_CHUNKS_PER_WORKER = 32  # workers finish together, and sending costs little


@dataclass(frozen=True)
class Run:
    """Where rows are worked on and kept. None of it changes a result.

    Attributes
    ----------
    n_jobs
        Workers, as joblib counts them.
    """

    n_jobs: int | None = None
    progress: bool = False
    checkpoint: Store | None = None

    def __post_init__(self) -> None:
        require_n_jobs(self.n_jobs)

    @property
    def is_parallel(self) -> bool:
        return effective_n_jobs(self.n_jobs) > 1

    def share_of(self, count: int) -> int:
        """The most of `count` rows in a chunk that leave every worker a few chunks."""
        return count // (4 * effective_n_jobs(self.n_jobs)) if self.is_parallel else count

    def chunk_size(self, count: int, least: int, most: int) -> int:
        """Rows per chunk. A checkpoint's are the same for any number of workers."""
        chunks = _CHUNKS
        if self.is_parallel and not self.checkpoint:
            chunks = _CHUNKS_PER_WORKER * effective_n_jobs(self.n_jobs)
        return max(min(max(count // chunks, least), most), 1)

    def in_chunks(
        self,
        title: str,
        work: Callable[[Any], Any],
        *,
        count: int,
        size: int,
        take: Callable[[range], Any],
        sections: Callable[[range], Iterable[str]] = lambda rows: (),
        keep: Callable[[Any], Any] = lambda outcome: outcome,
    ) -> list[Any]:
        """``work(take(rows))`` for `count` rows, `size` at a time, in order.

        `work` goes to each worker once, and what `take` gives goes with its own chunk. So do the
        checkpoint's `sections` for those rows, since a worker may not see its folder. Each outcome
        is replaced by what `keep` makes of it, as soon as it is back.
        """
        chunks = [range(start, min(start + size, count)) for start in range(0, count, size)]
        store, is_shared = self.checkpoint, len(chunks) > 1 and self.is_parallel
        if is_shared and isinstance(store, Database):
            tasks = (
                (rows, (take(rows), {name: store.read(name) for name in sections(rows)}))
                for rows in chunks
            )
            finished = _keeping(store, in_workers(partial(_with, store, work), tasks, self.n_jobs))
        elif is_shared:
            finished = in_workers(work, ((rows, take(rows)) for rows in chunks), self.n_jobs)
        else:
            finished = ((rows, work(take(rows))) for rows in chunks)
        done = {}
        # Closing stops the workers, even while a traceback keeps this frame alive.
        with closing(finished), progress_bar(None, count, title, show=self.progress) as bar:
            for rows, outcome in finished:
                done[rows] = keep(outcome)
                bar.update(len(rows))
        return [done[rows] for rows in chunks]


def _with(store: Database, work: Callable[[Any], Any], task: tuple[Any, Any]) -> tuple[Any, Any]:
    """On a worker: the outcome, and the records that could not be written from there."""
    given, sections = task
    store.receive(sections)
    return work(given), store.hand_over(sections)


def _keeping(store: Database, finished: Outcomes) -> Outcomes:
    with closing(finished):
        for rows, (outcome, records) in finished:
            store.write(records)
            yield rows, outcome
