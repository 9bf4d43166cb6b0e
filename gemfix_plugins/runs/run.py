"""One call's way of getting through its rows."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

from joblib import effective_n_jobs

from gemfix_plugins.progress import progress_bar
from gemfix_plugins.runs.checkpoint import Checkpoint, Question
from gemfix_plugins.runs.workers import in_workers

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
    checkpoint: Checkpoint | None = None

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise ValueError(
                f"n_jobs must be a number of workers, or -1 for every core, got {self.n_jobs!r}."
            )

    @property
    def is_parallel(self) -> bool:
        return effective_n_jobs(self.n_jobs) > 1

    def chunk_size(self, count: int, least: int, most: int) -> int:
        """Rows per chunk. A checkpoint's are the same for any number of workers."""
        chunks = _CHUNKS
        if self.is_parallel and not self.checkpoint:
            chunks = _CHUNKS_PER_WORKER * effective_n_jobs(self.n_jobs)
        return max(min(max(count // chunks, least), most), 1)

    def once(self, name: str, work: Callable[[], Any]) -> Any:
        """What `work` returns, or what it returned in an earlier run."""
        if self.checkpoint is None:
            return work()
        if (done := self.checkpoint.read(name)) is None:
            self.checkpoint.write(name, done := work())
        return done

    def in_chunks(
        self,
        title: str,
        work: Callable[[Any], Any],
        *,
        count: int,
        size: int,
        take: Callable[[range], Any],
        probe: Callable[[range], Sequence[Question]] = lambda rows: (),
    ) -> list[Any]:
        """``work(take(rows))`` for `count` rows, `size` at a time, in order.

        `work` goes to each worker once, and what `take` gives goes with its own chunk. `probe`
        gives the questions by which a checkpoint knows that a chunk still holds.
        """
        spans = (range(start, min(start + size, count)) for start in range(0, count, size))
        chunks = {f"rows-{rows[0]}-{rows[-1]}": rows for rows in spans}
        done = dict.fromkeys(chunks)
        if self.checkpoint:
            for name, rows in chunks.items():
                done[name] = self.checkpoint.read(name, partial(probe, rows))
        left = [name for name in chunks if done[name] is None]
        tasks = ((name, take(chunks[name])) for name in left)
        if len(left) > 1 and self.is_parallel:
            finished = in_workers(work, tasks, self.n_jobs)
        else:
            finished = ((name, work(task)) for name, task in tasks)
        total = sum(len(chunks[name]) for name in left)
        # Closing stops the workers, even while a traceback keeps this frame alive.
        with closing(finished), progress_bar(None, total, title, show=self.progress) as bar:
            for name, outcome in finished:
                done[name] = outcome
                if self.checkpoint:
                    self.checkpoint.write(name, outcome, partial(probe, chunks[name]))
                bar.update(len(chunks[name]))
        return list(done.values())
