"""A model that writes down what happens to it, in whichever process it finds itself."""

import os
import signal
from contextlib import suppress

import numpy as np
from threadpoolctl import threadpool_info

D = 12
WEIGHTS = np.random.default_rng(0).normal(size=(D, 3)) / 2


def smooth(x):
    return np.tanh(np.asarray(x) @ WEIGHTS).sum(1)


def table(count, seed):
    return np.random.default_rng(seed).normal(size=(count, D))


class Watched:
    """`smooth`. The first other process to see the cell `fatal` in the first column is killed."""

    def __init__(self, folder, *, fatal=None, ballast=0):
        self.folder, self.fatal, self.ballast = folder, fatal, np.zeros(ballast, np.uint8)
        self.spared = os.getpid()

    def __call__(self, x):
        self._note("calls", len(x))
        if (np.asarray(x)[:, 0] == self.fatal).any() and os.getpid() != self.spared:
            with suppress(FileExistsError):
                (self.folder / "killed").touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return smooth(x)

    def __setstate__(self, state):
        vars(self).update(state)
        self._note("arrivals", max(pool["num_threads"] for pool in threadpool_info()))

    def read(self, what):
        """Each note's process and number."""
        return np.loadtxt(self.folder / what, int, ndmin=2).T

    def rows_in_workers(self):
        processes, rows = self.read("calls")
        return rows[processes != os.getpid()].sum()

    def _note(self, what, number):
        with (self.folder / what).open("a") as file:
            file.write(f"{os.getpid()} {number}\n")


class Metered:
    """Counts the inputs that `function` answers. One call fails, if they reach `fails_at`."""

    def __init__(self, function, fails_at=np.inf, failure=ConnectionError):
        self.function, self.fails_at, self._counts = function, fails_at, []
        self.failure = failure

    def __call__(self, inputs):
        count = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
        if sum(self._counts) + count >= self.fails_at:
            self.fails_at = np.inf
            raise self.failure
        self._counts.append(count)
        return self.function(inputs)

    def spent(self):
        """Since it was last asked."""
        counts, self._counts = self._counts, []
        return sum(counts)
