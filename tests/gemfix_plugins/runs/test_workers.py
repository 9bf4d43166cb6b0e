import os
import signal
import sys
import threading
from collections import Counter
from contextlib import contextmanager, suppress

import joblib
import numpy as np
import pytest
import shap
from distributed import Client, LocalCluster, get_client, get_worker
from numpy.testing import assert_allclose

import gemfix_plugins as gf
from gemfix_plugins.runs import delivery
from gemfix_plugins.runs.workers import in_workers
from watched import D, Watched, smooth, table

BACKGROUND, ROWS, MANY_ROWS = table(200, 1), table(12, 2), table(300, 3)
QUICK = {"gemfix": gf.GemFix(budget=16), "gbex": gf.GBEx(extra_rows=200)}
pytestmark = pytest.mark.filterwarnings("ignore::gemfix_plugins.gbex.holdout.LowFidelityWarning")


@contextmanager
def two_dask_workers():
    private = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_port": 0}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **private) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with two_dask_workers() as client:
        yield client


@pytest.fixture(params=["loky", "dask"])
def two_workers(request):
    if request.param == "dask":
        request.getfixturevalue("client").wait_for_workers(2)
    return lambda: joblib.parallel_config(request.param, n_jobs=2)


def on_residuals(explanation):
    """These model rows stay in this process if they make only one chunk."""
    return sum(result.confirmations for result in explanation.result)


def explain(model, name, rows, **options):
    return shap.Explainer(model, BACKGROUND, algorithm=QUICK[name])(rows, **options)


@pytest.mark.parametrize(("name", "rows"), [("gemfix", ROWS), ("gbex", MANY_ROWS)])
def test_workers_get_the_model_once_and_change_nothing(two_workers, tmp_path, name, rows):
    (tmp_path / "alone").mkdir()
    alone, shared = Watched(tmp_path / "alone"), Watched(tmp_path, ballast=2**24)
    expected, order = explain(alone, name, rows), np.random.default_rng(0).permutation(len(rows))
    with two_workers():
        found = explain(shared, name, rows[order])
    assert_allclose(found.values, expected.values[order], atol=1e-9, rtol=0)
    assert found[0].result.context == expected[0].result.context
    assert dict(found[0].interactions) == pytest.approx(expected[int(order[0])].interactions)

    processes, blas_threads = shared.read("arrivals")
    stages = 1 + bool(on_residuals(found))
    assert max(Counter(processes).values()) <= stages and os.getpid() not in processes
    assert blas_threads.max() <= max(joblib.cpu_count() // 2, 1)
    # No worker repeats the one-off work, and no row is left to this process.
    spent = alone.read("calls")[1].sum()
    assert abs(shared.read("calls")[1].sum() - spent) <= 1  # the first row, predicted with others
    own = spent - expected[0].result.context.setup_rows
    assert shared.rows_in_workers() >= own - on_residuals(found) - 1


def test_workers_share_one_games_batches(two_workers, tmp_path):
    game, backend = Watched(tmp_path, ballast=2**22), gf.GemFix(budget=48)
    with two_workers():
        found = backend.explain_game(game, D, batch_size=4, checkpoint=tmp_path / "kept")
    assert_allclose(found.values, backend.explain_game(smooth, D).values, atol=1e-9, rtol=0)
    assert game.rows_in_workers() == 47 and game.read("calls")[1].max() <= 4
    assert max(Counter(game.read("arrivals")[0]).values()) == 1


def test_workers_go_on_from_the_checkpoint(two_workers, tmp_path):
    def run(model, budget, **options):
        explainer = shap.Explainer(model, BACKGROUND[:20], algorithm="gemfix")
        return explainer(ROWS[:3], max_evals=budget, **options)

    model = Watched(tmp_path)
    with two_workers():
        run(model, 64, checkpoint=tmp_path / "kept")
        first = model.rows_in_workers()
        found = run(model, 128, checkpoint=tmp_path / "kept")
    assert model.rows_in_workers() - first <= 3 * (64 + 4) * 20
    run(smooth, 64, checkpoint=tmp_path / "alone")
    expected = run(smooth, 128, checkpoint=tmp_path / "alone")
    assert_allclose(found.values, expected.values, atol=1e-9, rtol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("name", ["gemfix", "gbex"])
def test_workers_that_cannot_see_the_folder_lose_nothing(client, tmp_path, monkeypatch, name):
    rows, model = ROWS if name == "gemfix" else 3 * MANY_ROWS, Watched(tmp_path)
    explainer = shap.Explainer(model, BACKGROUND[:60], algorithm=QUICK[name].using(budget=64))
    client.wait_for_workers(2)
    monkeypatch.chdir(tmp_path)
    folder = "/proc/self/cwd/kept"  # the workers have another working directory
    with joblib.parallel_config("dask"):
        explainer(rows, checkpoint=folder)
        first = model.rows_in_workers()
        found = explainer(rows, checkpoint=folder)
    assert model.rows_in_workers() - first < first / 4
    assert_allclose(found.values, explainer(rows).values, atol=1e-9, rtol=0)


def test_rows_with_their_own_outputs_share_their_fits(tmp_path):
    watched = Watched(tmp_path)
    top = {"outputs": shap.Explanation.argsort.flip[:1]}
    expected = explain(lambda x: smooth(x)[:, None] * [1, -1], "gbex", ROWS, **top)
    found = explain(lambda x: watched(x)[:, None] * [1, -1], "gbex", ROWS, n_jobs=2, **top)
    assert_allclose(found.values, expected.values, atol=1e-9, rtol=0)
    # Each row's prediction; and unless it was an output's first, its game's.
    of_games = len(ROWS) - 2
    assert watched.rows_in_workers() == len(ROWS) + of_games + on_residuals(found)


def test_a_fitted_surrogate_asks_its_model_on_workers(tmp_path):
    model = Watched(tmp_path)
    surrogate = QUICK["gbex"].using().fit(BACKGROUND, model)
    found = surrogate.explain_all(MANY_ROWS, n_jobs=2)
    assert_allclose(found.values, surrogate.explain_all(MANY_ROWS).values, atol=1e-9, rtol=0)
    assert 0 <= model.rows_in_workers() - len(MANY_ROWS) <= found.stacked("confirmations").sum()


@pytest.mark.parametrize(("name", "rows", "at"), [("gemfix", ROWS, 1), ("gbex", MANY_ROWS, 150)])
def test_a_killed_dask_worker_loses_nothing(client, tmp_path, name, rows, at):
    client.wait_for_workers(2)
    with joblib.parallel_config("dask"):
        found = explain(Watched(tmp_path, fatal=rows[at, 0], ballast=2**16), name, rows)
    assert (tmp_path / "killed").exists()
    assert_allclose(found.values, explain(smooth, name, rows).values, atol=1e-9, rtol=0)


@pytest.mark.parametrize("leave", ["killed", "retired"])
def test_a_dask_worker_may_leave_while_the_model_is_delivered(tmp_path, leave):
    def arrive():
        with suppress(FileExistsError):
            (tmp_path / "left").touch(exist_ok=False)
            if leave == "killed":
                os.kill(os.getpid(), signal.SIGKILL)
            get_client().retire_workers([get_worker().address], close_workers=False, remove=True)
        return smooth

    class Model:
        __call__ = staticmethod(smooth)

        def __reduce__(self):
            return arrive, ()

    with two_dask_workers(), joblib.parallel_config("dask"):
        found = explain(Model(), "gemfix", ROWS)
    assert (tmp_path / "left").exists()
    assert_allclose(found.values, explain(smooth, "gemfix", ROWS).values, atol=1e-9, rtol=0)


def test_a_dask_cluster_is_left_as_it_was(client):
    client.wait_for_workers(2)
    with joblib.parallel_config("dask"):
        assert dict(in_workers(str.upper, enumerate("ab"), None)) == {0: "A", 1: "B"}
    assert not client.list_datasets()
    assert not any(client.run(lambda: len(delivery._opened)).values())


def test_a_models_exception_comes_back_from_a_worker(two_workers):
    def model(x, fatal=ROWS[5, 0]):
        return 1 / 0 if (x[:, 0] == fatal).any() else x.sum(1)

    with two_workers(), pytest.raises(ZeroDivisionError):
        explain(model, "gemfix", ROWS)


def test_a_model_that_cannot_be_pickled_runs_on_threads():
    def model(x, lock=threading.Lock()):  # noqa: B008
        with lock:
            return smooth(x)

    with pytest.raises(TypeError, match="backend='threading'"):
        explain(model, "gemfix", ROWS[:3], n_jobs=2)
    with joblib.parallel_config("threading"):
        found = explain(model, "gemfix", ROWS[:3], n_jobs=2)
    assert_allclose(found.values, explain(smooth, "gemfix", ROWS[:3]).values, atol=1e-9, rtol=0)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_number_of_workers_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        explain(smooth, "gemfix", ROWS, n_jobs=n_jobs)
