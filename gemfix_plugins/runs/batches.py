"""Share one game's batches among joblib's workers."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any, NamedTuple

from joblib import effective_n_jobs

from gemfix_plugins.games import Model
from gemfix_plugins.games.calls import Batches, Returns
from gemfix_plugins.runs.workers import Share, workers

_BATCHES_PER_WORKER = 4  # so that they finish together


class _Failure(NamedTuple):
    error: Exception


@dataclass(frozen=True, kw_only=True)
class _SharedModel(Model):
    share: Share
    n_workers: int

    def _batch_size(self, count: int, most: int, *, is_probe: bool) -> int:
        if is_probe:  # its few inputs are meant to go together
            return self.rows_per_call or count
        return min(self.rows_per_call or most, -(-count // (_BATCHES_PER_WORKER * self.n_workers)))

    def _call(self, batches: Batches) -> Returns:
        """After an exception no batch is sent. Those under way are paid for, and are kept."""
        errors: list[Exception] = []
        with closing(self.share(takewhile(lambda _: not errors, batches))) as calls:
            for rows, returned in calls:
                if isinstance(returned, _Failure):
                    errors.append(returned.error)
                else:
                    yield rows, returned
        if errors:
            raise errors[0]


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
