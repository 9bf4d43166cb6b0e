"""What the suites of the two papers share: their methods, and how they sum up."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from gemfix_bench.methods import KERNEL_SHAP, OURS, PRINTED, Method, all_methods
from gemfix_bench.report import OK
from gemfix_bench.scores import geometric_mean
from gemfix_bench.wording import counted

BOTH = (OURS, PRINTED)
SHAPLEY_METHODS = (*BOTH, KERNEL_SHAP, "Unbiased KernelSHAP", "Sampling SHAP", "Bivariate SHAP")
ALL_METHODS = (*SHAPLEY_METHODS, "LIME", "MAPLE")


def named(names: Iterable[str]) -> dict[str, Method]:
    methods = all_methods()
    return {name: methods[name] for name in names}


def finished(runs: pd.DataFrame, *measures: str) -> pd.DataFrame:
    """The runs that have a result, with the columns `measures` even if there are none."""
    return runs[runs["status"] == OK].reindex(columns=runs.columns.union(measures, sort=False))


def by_method(runs: pd.DataFrame, measure: str, cases: Any, mean: Any = "mean") -> pd.DataFrame:
    """A row per method and a column per case, in the order in which they ran."""
    return finished(runs, measure).pivot_table(measure, "method", cases, mean, sort=False)


def standings(table: pd.DataFrame, what: str, ours: Iterable[str] = BOTH) -> list[str]:
    """A sentence for each of `ours` on how it fares in a `by_method` table, where low is good."""
    present = table.index.intersection(list(ours))
    best = table.drop(present).min()
    ratios = {name: (table.loc[name] / best).dropna() for name in present}
    return [
        f"{name}: its {what} is {geometric_mean(ratio):.2f} times the best peer's (lower is "
        f"better). It loses in {(ratio.round(2) > 1).sum()} of {counted(len(ratio), 'case')}."
        for name, ratio in ratios.items()
        if len(ratio)
    ]
