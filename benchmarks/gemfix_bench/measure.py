"""Run methods on problems, each held to the same number of model rows."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import cache, partial
from io import StringIO
from time import process_time
from typing import Any, Literal

import numpy as np
import pandas as pd

from gemfix_bench.methods import Estimate, Estimator, Method, global_seed, spelled
from gemfix_bench.problems import Problem
from gemfix_bench.session import Refused, Session
from gemfix_bench.units import Record, Unit

_RECORD = [*Estimate._fields, "seconds", "spent"]
_PLUMBING = (Method.__module__, Problem.__module__, "gemfix_plugins.games")


def measure(
    session: Session,
    title: str,
    problems: Iterable[Problem],
    methods: Mapping[str, Method],
    budgets: Sequence[int],
    seeds: int,
    *,
    target: Literal["values", "pairs"] = "values",
    slow_at: int | None = None,
) -> pd.DataFrame:
    """The runs of every method that estimates `target`; see `units_for`.

    With `slow_at`, a method that was not asked for gets no run if it is on request. If it is
    slow, it explains each family's first problem, with that budget and its first seed and setting.
    """
    listed, regular, once = list(problems), dict(methods), {}
    for name, method in methods.items():
        unasked = slow_at and name not in session.extra and (method.slow or method.on_request)
        if unasked and getattr(regular.pop(name), target):
            why = "on request" if method.on_request else "slow, so run once per family"
            session.skip(title, {"method": name}, f"{why}; name it in --with or baselines=")
            if not method.on_request:
                once[name] = replace(method, settings=method.settings[:1])
    units = [u for each in listed for u in units_for(each, regular, budgets, seeds, target=target)]
    if slow_at:
        for first in {each.labels.get("family"): each for each in reversed(listed)}.values():
            units += units_for(first, once, [slow_at], 1, target=target)
    runs = session.run(title, units)
    runs[_RECORD] = runs.reindex(columns=_RECORD)  # even if no run gave a record
    return runs


def units_for(
    problem: Problem,
    methods: Mapping[str, Method],
    budgets: Sequence[int],
    seeds: int,
    *,
    target: Literal["values", "pairs"] = "values",
) -> list[Unit]:
    """A unit per method, setting, budget and seed, with the problem's `key` as ``problem``.

    Its record holds the fields of the `Estimate`, the CPU ``seconds``, and the share of the
    allowed model rows that was ``spent``.
    """
    return [
        Unit(
            {**problem.labels, "problem": problem.key, "method": name, "budget": budget}
            | {"setting": spelled(setting), "repeat": repeat, "seed": seed},
            partial(run_once, estimator, problem, budget, seed, not method.slow, **setting),
            inputs=(target, repr(getattr(method.backend, "__dict__", method.backend))),
            needs=method.needs,
            sources=[*_PLUMBING, *method.sources],
        )
        for budget in budgets
        for repeat, seed in enumerate(range(problem.seed, problem.seed + seeds))
        for name, method in methods.items()
        if (estimator := getattr(method, target))
        for setting in method.settings
    ]


def run_once(
    estimator: Estimator,
    problem: Problem,
    budget: int,
    seed: int,
    warm_up: bool = True,
    **setting: Any,
) -> Record:
    if warm_up:
        _warm_up(estimator, **setting)
    problem.reset()
    started = process_time()
    estimate = _quietly(partial(estimator, **setting), problem, budget, seed)
    seconds, rows = process_time() - started, problem.counter.rows
    spent = max(rows - estimate.one_off, 0) / (budget * problem.rows_per_evaluation)
    if spent > 1:
        raise Refused(f"overspent: took {spent:.3g} times the allowed model rows")
    count = problem.game.n_players
    if np.shape(estimate.values) not in [(count,), (count * (count - 1) // 2,)]:
        raise ValueError(f"its values have the shape {np.shape(estimate.values)}")
    if not np.isfinite(estimate.values).all():
        raise ArithmeticError("its values are not all finite")
    return {**estimate._asdict(), "seconds": seconds, "spent": spent}


def _quietly(estimator: Estimator, problem: Problem, budget: int, seed: int) -> Estimate:
    with global_seed(seed), warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
        return estimator(problem, budget, seed)


@cache
def _warm_up(estimator: Estimator, **setting: Any) -> None:
    """Imports and compilation are not timed. A failure shows in the run itself."""
    problem = Problem.of_function({}, lambda masks: np.sqrt(masks @ np.arange(1, 8)), 7)
    with suppress(Exception):
        _quietly(partial(estimator, **setting), problem, 48, 0)
