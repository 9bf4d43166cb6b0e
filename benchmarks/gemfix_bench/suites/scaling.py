"""What a second worker gains, and how time and memory grow with the job."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from math import ceil
from typing import Any

import joblib
import numpy as np
import shap
from sklearn.svm import SVR

from gemfix_bench.report import OK, Report
from gemfix_bench.session import Session
from gemfix_bench.units import Record, Unit
from gemfix_plugins.arrays import Floats

METHOD = """A support vector regression on 30 features, explained through shap. The workers are \
warm and have one thread each, and the job is sized from a trial; this part needs two idle cores. \
"CPU" counts every process, as a multiple of one worker's. Growth is in CPU seconds and in traced \
memory, with the explainer's one-off work, and with one size at a time ten times as large."""

N_FEATURES = 30
SOURCES = ("gemfix_plugins", "gemfix_shap")
POOLS = {"two processes": "loky", "two Dask workers": "dask"}


def run(session: Session) -> Report:
    seconds = session.pick(quick=0.5, default=36, full=120)
    racing = [
        Unit({"algorithm": name}, partial(_race, name, seconds), seconds, ["distributed"], SOURCES)
        for name in ("gemfix", "gbex")
    ]
    races = session.run("Workers", racing)
    growth = session.run("Growth", _growth_units(session))
    races, growth = (runs[runs["status"] == OK] for runs in (races, growth))
    verdict, sections = [], {}
    if len(races):
        shown = ["rows", "seconds alone", "times quicker", "CPU", "largest difference"]
        sections["Workers"] = races.set_index(["algorithm", "workers"])[shown]
        verdict.append(
            f"Two workers are at least {races['times quicker'].min():.2f} times quicker."
        )
    sizes = growth.set_index(["algorithm", "ten times the"])
    costs = sizes[["seconds", "peak MB"]]
    ratios = costs.div(costs.xs("nothing", level=1), level=0).add_suffix(", as a multiple")
    sections["Growth"] = sizes[["seconds", "peak MB", "kB held per row"]].join(ratios)
    most = ratios.max().tolist()
    verdict.append(
        f"Ten times the job takes at most {most[0]:.1f} times the time and {most[1]:.1f} times "
        "the memory."
    )
    return Report("Scaling", verdict, METHOD, sections)


def _growth_units(session: Session) -> Iterator[Unit]:
    rows = session.pick(quick=1, default=10, full=1000)
    background, budget = session.pick(quick=(5, 8), default=(100, 512), full=(100, 512))
    usual = {
        "gemfix": {"rows": rows, "background": background, "budget": budget},
        "gbex": {"rows": 1000 * rows, "background": 10 * background},
    }
    for name, sizes in usual.items():
        for larger in ("nothing", *sizes):
            scaled = {size: n * (10 if size == larger else 1) for size, n in sizes.items()}
            labels = {"algorithm": name, "ten times the": larger, **scaled}
            yield Unit(labels, partial(_cost, name, **scaled), sources=SOURCES)


def _table(count: int, seed: int) -> Floats:
    return np.random.default_rng(seed).normal(size=(count, N_FEATURES))


@cache
def _model(n_training: int) -> SVR:
    x = _table(n_training, 0)
    return SVR().fit(x, x[:, 0] * x[:, 1] + np.sin(x[:, 2]) + x[:, 3:].mean(1))


def _explainer(name: str, n_training: int, background: int) -> Any:
    return shap.Explainer(_model(n_training), _table(background, 1), algorithm=name)


def _cost(name: str, rows: int, background: int, budget: int | str = "auto") -> Record:
    def explain(x: Floats) -> Any:
        return _explainer(name, 50, background)(x, max_evals=budget, silent=True)

    x = _table(rows, 2)
    _explainer(name, 50, 100)(x[:1], max_evals=16)  # imports
    start = time.process_time()
    explain(x)
    seconds = time.process_time() - start
    tracemalloc.start()  # in a run of its own, since tracing is slow
    kept = explain(x)
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {"seconds": seconds, "peak MB": peak / 1e6, "kB held per row": held / len(kept) / 1e3}


def _race(name: str, seconds: float) -> list[Record]:
    n_training, background, n_trial = (100, 20, 4) if name == "gemfix" else (2000, 200, 4096)
    explain = partial(_explainer(name, n_training, background), silent=True)
    trial = partial(explain, _table(n_trial, 3))
    trial()
    rows = _table(max(ceil(n_trial * seconds / _timed(trial)[2]), 2), 2)
    expected, wall_alone, cpu_alone = _timed(partial(explain, rows))
    records: list[Record] = []
    for title, pool in POOLS.items():
        with _two_workers(pool):
            trial()
            values, wall, cpu = _timed(partial(explain, rows))
        records.append(
            {
                "workers": title,
                "rows": len(rows),
                "seconds alone": wall_alone,
                "times quicker": wall_alone / wall,
                "CPU": cpu / cpu_alone,
                "largest difference": np.abs(values - expected).max(),
            }
        )
    return records


@contextmanager
def _two_workers(pool: str) -> Iterator[None]:
    if pool == "loky":
        with joblib.parallel_config(pool, n_jobs=2, inner_max_num_threads=1):
            yield
        return
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), joblib.parallel_config(pool):
        yield


def _timed(explain: Callable[[], Any]) -> tuple[Floats, float, float]:
    """The values, the wall time, and the CPU time of this process and its workers."""
    wall, cpu = time.perf_counter(), _cpu_seconds()
    values = explain().values
    return values, time.perf_counter() - wall, _cpu_seconds() - cpu


def _cpu_seconds() -> float:
    import psutil  # comes with distributed

    workers = psutil.Process().children(recursive=True)
    return time.process_time() + sum(sum(worker.cpu_times()[:2]) for worker in workers)
