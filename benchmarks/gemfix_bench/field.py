"""Who takes part in a comparison of every method."""

from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd

from gemfix_bench.measure import units_for
from gemfix_bench.methods import Estimate, Method
from gemfix_bench.problems import Problem
from gemfix_bench.session import Session

_RECORD = [*Estimate._fields, "seconds", "spent"]


def measure_field(
    session: Session,
    title: str,
    problems: Sequence[Problem],
    methods: Mapping[str, Method],
    budgets: Sequence[int],
    seeds: int,
    *,
    target: Literal["values", "pairs"] = "values",
) -> pd.DataFrame:
    """As `measure`, but a slow method that was not asked for gets one run, or none.

    That run is the first problem's, at the middle budget and the first seed.
    """
    regular: dict[str, Method] = {}
    once: dict[str, Method] = {}
    for name, method in methods.items():
        if name in session.extra or not (method.slow or method.on_request):
            regular[name] = method
        elif getattr(method, target):
            why = "on request" if method.on_request else "slow, so run only once"
            session.skip(title, {"method": name}, f"{why}; name it in --with or baselines=")
            once |= {} if method.on_request else {name: method}
    units = [
        unit
        for each in problems
        for unit in units_for(each, regular, budgets, seeds, target=target)
    ]
    units += units_for(problems[0], once, [middle(budgets)], 1, target=target)
    runs = session.run(title, units)
    runs[_RECORD] = runs.reindex(columns=_RECORD)  # even if no run gave a record
    return runs


def middle(budgets: Sequence[int]) -> int:
    """The budget that a summary is about."""
    return sorted(budgets)[len(budgets) // 2]
