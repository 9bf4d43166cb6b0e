"""Compare every method on a user's own model."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import shap  # noqa: F401  (the reference needs it, so its absence is reported first)
from threadpoolctl import threadpool_limits

from gemfix_bench.families import ProblemSet
from gemfix_bench.methods import Method, backend_method, backend_methods, baseline_methods
from gemfix_bench.overview import RULES, overview
from gemfix_bench.problems import Problem
from gemfix_bench.reference import Reference, of_problem
from gemfix_bench.report import Report, Section
from gemfix_bench.scores import FLOOR, geometric_mean
from gemfix_bench.session import Session
from gemfix_plugins import Backend, get_backend
from gemfix_plugins.games import as_predictor
from gemfix_plugins.progress import progress_bar
from gemfix_plugins.tabular.rows import as_rows
from gemfix_plugins.tabular.table import MAX_WHOLE_BACKGROUND

REFERENCE_BUDGET = 2**15
SAMPLED_BACKGROUND = 100


def compare(
    model: Any,
    X: Any,
    background: Any,
    *,
    algorithms: Mapping[str, str | Backend] | None = None,
    baselines: Sequence[str] | None = None,
    budgets: Sequence[int] = (128, 512),
    output: int | str = -1,
    seeds: int = 2,
    progress: bool = True,
) -> Report:
    """Error, time and model rows of each method on the rows of `X`.

    Each row can cost 32,768 evaluations for its true values, so pass a handful. Of a background
    of over 128 rows, 100 are drawn, the same for every method.

    Parameters
    ----------
    algorithms
        Titles, each with a back end or its name. By default, all that are registered. The
        verdict is about the first.
    baselines
        The titles of the baselines to run in full, however slow. By default all are listed, and
        the slow ones explain one prediction.
    output
        Which of several outputs to explain, by position or by a classifier's name for it.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(2, 9))
    >>> only = {"algorithms": {"GEM-FIX": "gemfix"}, "baselines": ["KernelSHAP"], "budgets": [64]}
    >>> report = compare(lambda x: np.tanh(x.sum(1)), X[:1], X[1:], progress=False, **only)
    >>> sorted(report.runs["method"].dropna().unique())
    ['GEM-FIX', 'KernelSHAP']
    """
    budgets = _checked(budgets, seeds)
    methods = _methods(algorithms, baselines)
    position = _position(model, output)
    whole = used = as_rows(background)
    if len(whole) > MAX_WHOLE_BACKGROUND:
        used = whole.take(np.random.default_rng(0).choice(len(whole), SAMPLED_BACKGROUND, False))
    if not (problems := Problem.of_rows({}, model, X, used, output=position)):
        raise ValueError("X needs at least one row that differs from the background.")

    session = Session(extra=baselines or (), progress=progress)
    spend = max(REFERENCE_BUDGET, 16 * budgets[-1])
    with threadpool_limits(1):
        references, truths, margins = [], {}, {}
        for problem in progress_bar(problems, len(problems), "True values", show=progress):
            found, margins[problem.key] = of_problem(problem, model, position, spend)
            truths[problem.key] = found.values
            references.append(found)
        problem_set = ProblemSet(problems, truths, margins)
        verdict, sections = overview(session, problem_set, methods, budgets, seeds)
    sections["The true values"] = Section(
        pd.DataFrame(
            [found[1:] for found in references],
            pd.Index([each.labels["row"] for each in problems], name="row"),
            ["source", "own error"],
        ),
        "Rows that equal the background have nothing to explain, and are left out.",
    )
    name = (problems[0].game.context.outputs or [""])[0].replace("output -1", "the last or only")
    method = f"Output: {name}. Background rows in use: {len(used):,} of {len(whole):,}. {RULES}"
    title = f"Shapley values of your model, on {len(problems):,} of its rows"
    return session.finish(Report(title, [*verdict, _truth_note(references)], method, sections))


def _checked(budgets: Sequence[int], seeds: int) -> list[int]:
    listed = np.ravel(budgets).tolist()
    if not listed or not all(isinstance(each, int) and each >= 4 for each in listed):
        raise ValueError(f"budgets must be whole numbers of at least 4, got {budgets!r}.")
    if not isinstance(seeds, Integral) or seeds < 1:
        raise ValueError(f"seeds says how many to run, 1 or more, got {seeds!r}.")
    return sorted(set(listed))


def _position(model: Any, output: int | str) -> int:
    context = as_predictor(model)[1]
    if context.outputs:
        return context.choose_output(output, len(context.outputs))[0]
    if isinstance(output, str):
        raise ValueError(f"This model's outputs have no names. Pass a position, not {output!r}.")
    return output


def _methods(
    algorithms: Mapping[str, str | Backend] | None, baselines: Sequence[str] | None
) -> dict[str, Method]:
    peers = baseline_methods()
    if baselines is not None:
        if isinstance(baselines, str) or not set(baselines) <= peers.keys():
            raise ValueError(f"baselines must be a list from {list(peers)}, got {baselines!r}.")
        peers = {title: peers[title] for title in baselines}
    if not algorithms:
        return backend_methods() | peers
    if not isinstance(algorithms, Mapping):
        raise TypeError('algorithms maps titles to back ends, such as {"ours": "gemfix"}.')
    if taken := algorithms.keys() & peers.keys():
        raise ValueError(f"The titles {sorted(taken)} are baselines'. Choose others.")
    return {
        str(title): backend_method(get_backend(each)) for title, each in algorithms.items()
    } | peers


def _truth_note(references: Sequence[Reference]) -> str:
    sources = " or ".join(dict.fromkeys(found.source for found in references))
    if not any(found.error for found in references):
        return f"The true values are exact, from {sources}."
    if (error := geometric_mean(max(found.error, FLOOR) for found in references)) < 1.01 * FLOOR:
        return f"The true values are from {sources}, and are themselves off by under {FLOOR:g}."
    return (
        f"The true values are estimates, from {sources}. They are themselves off by about "
        f"{error:.2g}, so errors near that are overstated and cannot be told apart. Coverage "
        "allows for this."
    )
