"""Keep an accelerator busy: examples are solved on threads, and share its forward calls."""

from collections.abc import Callable
from concurrent.futures import CancelledError, Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from itertools import accumulate, pairwise
from threading import Condition
from typing import Any, NamedTuple

import joblib
import torch
from torch import Tensor

SOLVER_THREADS = 4


def is_accelerated(tensor: Tensor) -> bool:
    return not tensor.is_cpu


class Batch(NamedTuple):
    """A forward function's arguments, and which of them have a row for each of `rows` copies."""

    arguments: tuple[Any, ...]
    by_row: tuple[bool, ...]
    rows: int

    def take(self, start: int, stop: int) -> "Batch":
        pairs = zip(self.arguments, self.by_row, strict=True)
        return Batch(
            tuple(a[start:stop] if cut else a for a, cut in pairs), self.by_row, stop - start
        )

    def joins(self, other: "Batch") -> bool:
        """A lone copy is alone on purpose, and other arguments may differ by example."""
        each = zip(self.arguments, other.arguments, self.by_row, strict=True)
        same = (a.shape[1:] == b.shape[1:] if stacked else a is b for a, b, stacked in each)
        return min(self.rows, other.rows) > 1 and self.by_row == other.by_row and all(same)


class Device:
    """Makes every forward call of one explanation. `capacity` halves when memory runs out."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.capacity = function, 2**31
        self._waiting: list[tuple[Batch, Future[Any]]] = []
        self._signal: Condition | None = None
        self._has_stopped = False

    def __call__(self, batch: Batch) -> Any:
        if self._signal is None:
            return self._run(batch)
        with self._signal:
            if self._has_stopped:
                raise CancelledError
            self._waiting.append((batch, answer := Future[Any]()))
            self._signal.notify()
        return answer.result()

    def serving(self, solve: Callable[[int], Any], most_rows: int) -> Any:
        """What ``solve(n_jobs)`` returns on threads, while this thread calls the model for them.

        The model so keeps the caller's autocast and stream, and need not be safe for threads.
        """
        signal = self._signal = Condition()

        def on_threads() -> Any:
            try:
                with joblib.parallel_config(backend="threading"):
                    return solve(SOLVER_THREADS)
            finally:
                self._stop(signal)

        with ThreadPoolExecutor(1) as pool:
            outcome = pool.submit(on_threads)
            try:
                while taken := self._next(signal, most_rows):
                    self._answer(taken)
            finally:
                self._stop(signal)
        return outcome.result()

    def _stop(self, signal: Condition) -> None:
        """After Ctrl-C, or one example's error, no thread may be left waiting."""
        with signal:
            self._has_stopped = True
            for _, answer in self._waiting:
                answer.cancel()
            signal.notify()

    def _next(self, signal: Condition, most_rows: int) -> list[tuple[Batch, Future[Any]]]:
        """The oldest request, and those that can join it."""
        with signal:
            self._waiting = [request for request in self._waiting if not request[1].done()]
            signal.wait_for(lambda: self._waiting or self._has_stopped)
            if self._has_stopped:
                return []
            first, *others = self._waiting
            joining = [first, *(request for request in others if first[0].joins(request[0]))]
            totals = accumulate(batch.rows for batch, _ in joining)
            return joining[: max(sum(total <= most_rows for total in totals), 1)]

    def _answer(self, requests: list[tuple[Batch, Future[Any]]]) -> None:
        batches, answers = zip(*requests, strict=True)
        ends, by_row = [0, *accumulate(batch.rows for batch in batches)], batches[0].by_row
        columns = zip(
            zip(*(batch.arguments for batch in batches), strict=True), by_row, strict=True
        )
        joined = tuple(torch.cat(parts) if stacked else parts[0] for parts, stacked in columns)
        try:
            output = self._run(Batch(joined, by_row, ends[-1]))
            own = [output[a:b] for a, b in pairwise(ends)] if len(batches) > 1 else [output]
            outcomes = [(Future.set_result, part) for part in own]
        except Exception as error:
            outcomes = [(Future.set_exception, error)] * len(answers)  # type: ignore[list-item]
        for answer, (settle, outcome) in zip(answers, outcomes, strict=True):
            with suppress(InvalidStateError):  # cancelled meanwhile
                settle(answer, outcome)

    def _run(self, batch: Batch) -> Any:
        if batch.rows <= self.capacity:
            try:
                with torch.no_grad():
                    return self.function(*batch.arguments)
            except torch.OutOfMemoryError:
                if batch.rows == 1:
                    raise
                self.capacity = batch.rows // 2
        starts = [*range(0, batch.rows, self.capacity), batch.rows]
        parts = [batch.take(*span) for span in pairwise(starts)]
        return torch.cat([torch.as_tensor(self._run(part)) for part in parts])
