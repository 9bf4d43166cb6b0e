"""Share one game's batches among joblib's workers."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from joblib import effective_n_jobs

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Model
from gemfix_plugins.games.memory import OnBatch
from gemfix_plugins.games.outputs import require_finite
from gemfix_plugins.runs.workers import Share, workers

_BATCHES_PER_WORKER = 4  # so that they finish together


class _Failure(NamedTuple):
    error: Exception


@dataclass(frozen=True, kw_only=True)
class _SharedModel(Model):
    share: Share
    n_workers: int

    def predict(
        self,
        inputs: Callable[[slice], Any],
        count: int,
        size: int,
        describe: Callable[[int], str],
        on_batch: OnBatch | None = None,
    ) -> Floats:
        """After an exception no batch is sent. Those under way are paid for, and are kept."""
        size = min(self.rows_per_call or size, -(-count // (_BATCHES_PER_WORKER * self.n_workers)))
        # A probe's few inputs are meant to go together.
        size = size if on_batch else self.rows_per_call or count
        spans = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        errors: list[Exception] = []
        tasks = ((rows, inputs(rows)) for rows in takewhile(lambda _: not errors, spans))
        finished = {}
        with closing(self.share(tasks)) as calls:
            for rows, returned in calls:
                if isinstance(returned, _Failure):
                    errors.append(returned.error)
                    continue
                outputs = self.keep(self.read(returned, rows.stop - rows.start))
                require_finite(outputs, describe, rows.start)
                finished[rows.start] = outputs
                if on_batch:
                    on_batch(rows, outputs)
        if errors:
            raise errors[0]
        return np.concatenate([finished[rows.start] for rows in spans])


@contextmanager
def on_workers(model: Model, n_jobs: int | None) -> Iterator[Model]:
    """The same model, whose batches go to `n_jobs` workers. Each gets its function once."""
    if (count := effective_n_jobs(n_jobs)) == 1:
        yield model
        return
    with workers(partial(_attempt, model.function), n_jobs) as share:
        yield _SharedModel(**vars(model), share=share, n_workers=count)


def _attempt(function: Callable[[Any], Any], inputs: Any) -> Any:
    """joblib would drop every other batch at the first exception."""
    try:
        return function(inputs)
    except Exception as error:
        error.add_note(f"On a worker:\n{''.join(traceback.format_tb(error.__traceback__))}")
        return _Failure(error)
