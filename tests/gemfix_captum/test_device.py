"""The logic for accelerators, with the CPU standing in for one."""

import threading
import time

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from gemfix_captum import GemFix, device  # noqa: E402

X = torch.arange(1.0, 49).reshape(8, 6).double() / 20
SCALES = torch.arange(1.0, 9).double()[:, None]


@pytest.fixture(autouse=True)
def accelerated(monkeypatch):
    monkeypatch.setattr(device, "is_accelerated", lambda tensor: True)


def forward(x, scale):
    return (scale * x).sin().cumprod(1)


def explain(function, **options):
    return GemFix(function).attribute(
        X, target=[5, 4] * 4, additional_forward_args=SCALES, **options
    )


def test_examples_share_calls_on_the_callers_thread():
    sizes, threads = [], set()

    def slow(x, scale):
        sizes.append(len(x)), threads.add(threading.current_thread())
        time.sleep(0.05 if len(x) > 1 else 0)  # while the other threads queue
        return forward(x, scale)

    np.testing.assert_allclose(explain(slow), explain(forward, n_jobs=1), atol=1e-12)
    assert max(sizes) > 2**6 and threads == {threading.current_thread()}


def test_a_shared_call_keeps_to_the_users_limit():
    sizes = []
    explain(lambda x, s: sizes.append(len(x)) or forward(x, s), perturbations_per_eval=40)
    assert max(sizes) == 40


@pytest.mark.parametrize("n_jobs", [None, 1])
def test_batches_are_halved_when_memory_runs_out(n_jobs):
    failures = []

    def cramped(x, scale):
        if len(x) > 10:
            failures.append(len(x))
            raise torch.OutOfMemoryError
        return forward(x, scale)

    np.testing.assert_allclose(explain(cramped, n_jobs=n_jobs), explain(forward), atol=1e-12)
    assert 0 < len(failures) < 6


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_error_in_the_model_ends_the_call(error):
    calls = iter(range(40))

    def failing(x, scale):
        if next(calls, None) is None:
            raise error
        return forward(x, scale)

    with pytest.raises(error):
        explain(failing)
