"""One call's way of getting through its rows."""

from collections.abc import Callable, Sequence, Sized
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeVar

from joblib import effective_n_jobs

from gemfix_plugins.games.calls import require_n_jobs
from gemfix_plugins.progress import progress_bar
from gemfix_plugins.runs.checkpoint import Checkpoint
from gemfix_plugins.runs.workers import in_workers

Chunk = TypeVar("Chunk", bound=Sized)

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
        require_n_jobs(self.n_jobs)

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
    ) -> list[Any]:
        """``work(take(rows))`` for `count` rows, `size` at a time, in order.

        `work` goes to each worker once, and what `take` gives goes with its own chunk. A
        checkpoint keeps each chunk for these same rows, and leaves it to you to check the model.
        """
        chunks = [range(start, min(start + size, count)) for start in range(0, count, size)]
        prefix = self.checkpoint.for_these_rows("rows") if self.checkpoint else ""
        names = {rows: f"{prefix}-{rows[0]}-{rows[-1]}" for rows in chunks}
        done = {rows: self.checkpoint and self.checkpoint.read(names[rows]) for rows in chunks}

        def keep(rows: range, outcome: Any) -> None:
            done[rows] = outcome
            if self.checkpoint:
                self.checkpoint.write(names[rows], outcome)

        self.each(title, work, [rows for rows in chunks if done[rows] is None], take, keep)
        return list(done.values())

    def each(
        self,
        title: str,
        work: Callable[[Any], Any],
        chunks: Sequence[Chunk],
        take: Callable[[Chunk], Any],
        keep: Callable[[Chunk, Any], None],
    ) -> None:
        """``keep(rows, work(take(rows)))`` for each chunk of rows, in the order they finish."""
        tasks = ((rows, take(rows)) for rows in chunks)
        if len(chunks) > 1 and self.is_parallel:
            finished = in_workers(work, tasks, self.n_jobs)
        else:
            finished = ((rows, work(task)) for rows, task in tasks)
        total = sum(map(len, chunks))
        # Closing stops the workers, even while a traceback keeps this frame alive.
        with closing(finished), progress_bar(None, total, title, show=self.progress) as bar:
            for rows, outcome in finished:
                keep(rows, outcome)
                bar.update(len(rows))
