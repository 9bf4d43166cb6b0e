"""Scores against the truth, and how they are pooled."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gemfix_bench.problems import Problem
from gemfix_plugins.arrays import Floats, Indices

FLOOR = 1e-3
TRUTH_ROUNDING = 1e-6
_WIDEST_MARGIN = 2


def relative_error(estimate: ArrayLike, exact: ArrayLike) -> float:
    """The L2 error as a share of the truth's length, and at least `FLOOR`."""
    error = np.linalg.norm(np.subtract(estimate, exact)) / (np.linalg.norm(exact) or 1)
    return float(np.maximum(error, FLOOR))


def geometric_mean(numbers: Iterable[float]) -> float:
    return float(np.exp(np.log(pd.Series(numbers, dtype=float)).mean()))


def at_floor(error: float | pd.Series) -> bool | pd.Series:
    return error <= FLOOR * (1 + 1e-9)


def score(
    runs: pd.DataFrame, truths: Mapping[str, Floats], margins: Mapping[str, Floats] | None = None
) -> pd.DataFrame:
    """Add each run's ``error``, and the ``coverage`` of its 95% intervals. Keys name problems.

    `margins` are the half-widths of the 95% intervals of truths that are themselves estimates.
    """
    answers = runs.reindex(columns=["problem", "values", "std"]).itertuples(index=False)
    runs[["error", "coverage"]] = [
        (
            relative_error(values, truths[key]),
            _coverage(values, std, truths[key], (margins or {}).get(key, 0.0)),
        )
        if isinstance(values, list)
        else (np.nan, np.nan)
        for key, values, std in answers
    ]
    return runs


def at_best(
    runs: pd.DataFrame,
    within: Sequence[str],
    loss: str = "error",
    mean: Callable[[pd.Series], float] | str = geometric_mean,
) -> pd.DataFrame:
    """The runs of each method's best setting in each group, which `runs` marks as ``scored``.

    The best has the lowest mean `loss`, of those that finished the most runs.
    """
    group = [*within, "method"]
    losses = runs.groupby([*group, "setting"], sort=False)[loss]
    merits = pd.DataFrame({"unfinished": -losses.count(), "loss": losses.agg(mean)})
    best = merits.sort_values(["unfinished", "loss"]).groupby(group).head(1).index
    runs["scored"] = pd.MultiIndex.from_frame(runs[best.names]).isin(best)
    return runs[runs["scored"]].copy()


def complete(runs: pd.DataFrame, within: Sequence[str]) -> pd.DataFrame:
    """The runs of methods that finished every problem in a group; others cannot be compared."""
    finished = runs["problem"].where(runs["error"].notna())
    done = finished.groupby([runs[name] for name in [*within, "method"]]).transform("nunique")
    asked = runs.groupby(list(within))["problem"].transform("nunique")
    return runs[(done == asked) & finished.notna()]


def removal(problem: Problem, values: ArrayLike, counts: Indices | None = None) -> Floats:
    """The output with the least important players gone: `counts` of them, or 0 to all."""
    ranks = np.abs(values).argsort(kind="stable").argsort()
    gone = np.arange(len(ranks) + 1) if counts is None else counts
    return problem.game(ranks >= gone[:, None])[:, 0]


def _coverage(
    values: list[float], std: list[float] | None, exact: Floats, margin: Floats | float
) -> float:
    """Values that are zero and known to be, such as those of inactive players, do not count.

    It is unknown if the truth's `margin` is so wide that it would cover for any interval.
    """
    if not isinstance(std, list):
        return np.nan
    own, slack = 1.96 * np.array(std), TRUTH_ROUNDING * np.linalg.norm(exact)
    if np.linalg.norm(margin) > _WIDEST_MARGIN * np.linalg.norm(own) + slack:
        return np.nan
    misses = np.abs(values - exact)
    counted = (own > 0) | (np.abs(exact) > slack) | (misses > slack)
    return float((misses <= np.hypot(own, margin) + slack)[counted].mean()) if counted.any() else 1
