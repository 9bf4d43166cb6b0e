"""GEM-FIX's time outside the model: beside its peers', with many outputs, and at large budgets."""

import tracemalloc
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

from gemfix_bench.measure import run_once
from gemfix_bench.methods import KERNEL_SHAP, OURS, Method, all_methods
from gemfix_bench.problems import Problem, table_games
from gemfix_bench.report import OK, Report
from gemfix_bench.scores import geometric_mean
from gemfix_bench.session import Refused, Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.clock import Timed
from gemfix_bench.timing.tables import HELD_OUT, TABLES, fitted
from gemfix_bench.units import Record, Unit, missing
from gemfix_bench.wording import counted
from gemfix_plugins import GemFix
from gemfix_plugins.games import Model
from gemfix_plugins.tabular.table import Table

PEERS = (KERNEL_SHAP, "OddSHAP")
METHOD = """CPU time per explained row on one thread, less the time inside the model, for values \
and error bars without interactions. Each ratio is from one run. OddSHAP needs shapiq 1.8, and so \
Python 3.12. Peak memory is what Python and NumPy allocate, measured in a second run. The errors \
at large budgets have no floor."""


def run(session: Session) -> Report:
    quick, folder = session.size == "quick", session.data
    tables, budgets = (["breast_cancer"], [128]) if quick else (TABLES, [512, 2048])
    rows = session.pick(quick=1, default=3, full=20)
    known = all_methods()
    methods = {name: known[name] for name in (OURS, *PEERS) if not missing(known[name].needs)}
    needs = ["lightgbm", *(need for method in methods.values() for need in method.needs)]
    settings = [("LightGBM", 1), ("network", 1), ("SVR", 1), ("network", 100)]

    def measure(title: str, work: partial, names: list[str], cases: Sequence) -> pd.DataFrame:
        labels = (dict(zip(names, case, strict=True)) for case in cases)
        units = (
            Unit(each, partial(work, **each), (title, rows), needs, SOURCES) for each in labels
        )
        runs = session.run(title, units)
        return runs[runs["status"] == OK].drop(columns=["part", "status"]).set_index(names)

    beside = measure(
        "Peers",
        partial(_beside_peers, methods, folder, rows),
        ["budget", "n_background", "kind", "table"],
        [(n, size, kind, table) for n, (kind, size), table in product(budgets, settings, tables)],
    )
    outputs = measure(
        "Outputs",
        partial(_ten_outputs, rows),
        ["budget", "n_background"],
        list(product(budgets, [1] if quick else [1, 100])),
    )
    large = measure(
        "Large budgets",
        partial(_large_budget, folder),
        ["table", "budget"],
        list(product(tables[-2:], [256, 512] if quick else [8192, 32_768, 100_000])),
    )
    verdict = [
        f"At {budget:,} evaluations against {counted(n_background, 'background row')}, GEM-FIX "
        f"takes {geometric_mean(ratios):.2g} times the solver time of "
        f"{ratios.name.split(' / ')[1]}."
        for (budget, n_background), part in beside.filter(like=" / ").groupby(
            ["budget", "n_background"]
        )
        for _, ratios in part.items()
    ]
    sections = {"Beside the peers": beside, "Ten outputs": outputs, "Large budgets": large}
    return Report("Solver time", verdict, METHOD, sections)


def _beside_peers(
    methods: Mapping[str, Method],
    folder: Path | None,
    rows: int,
    *,
    budget: int,
    n_background: int,
    kind: str,
    table: str,
) -> Record:
    _, model, features, _ = fitted(table, kind, folder)
    timed, background = Timed(model.predict), features[HELD_OUT:][:n_background]
    listed = Problem.of_rows({}, timed, features[:rows], background)
    problems = [problem for problem in listed if 2 ** int(problem.game.active.sum()) > budget]
    if not problems:
        raise Refused("the budget covers every coalition, which leaves nothing to solve")

    def milliseconds(method: Method, problem: Problem) -> float:
        assert method.values
        timed.seconds = 0.0
        return 1e3 * (run_once(method.values, problem, budget, 0)["seconds"] - timed.seconds)

    spent = {
        name: np.median([milliseconds(method, problem) for problem in problems])
        for name, method in methods.items()
    }
    ratios = {f"{OURS} / {peer}": spent[OURS] / spent[peer] for peer in PEERS if peer in spent}
    return {"players": features.shape[1], f"{OURS}, ms": spent[OURS], **ratios}


def _ten_outputs(rows: int, *, budget: int, n_background: int) -> Record:
    """A network's ten class probabilities for a digit, against the likeliest class alone."""
    pixels, labels = load_digits(return_X_y=True)
    model = MLPClassifier(early_stopping=True, random_state=0).fit(pixels, labels)
    timed, backend = Timed(model.predict_proba), GemFix(budget=budget)

    def seconds(at: int, outputs: int | None) -> float:
        table = Table(Model.of(timed, outputs=outputs), pixels[-n_background:])
        return timed.outside(partial(backend.solve, table_games(table, pixels[at])[0]))

    seconds(0, 0)  # imports
    one, ten = np.sum([(seconds(at, labels[at]), seconds(at, None)) for at in range(rows)], 0)
    return {"one output, ms": 1e3 * one / rows, "ten / one": ten / one}


def _large_budget(folder: Path | None, *, table: str, budget: int) -> Record:
    """An SVR against one row, whose exact values are known."""
    _, model, features, exact = fitted(table, "SVR", folder)
    timed, row, background = Timed(model.predict), features[0], features[HELD_OUT:][:1]
    solve = partial(GemFix(budget=budget).solve, table_games(Table(timed, background), row)[0])
    tracemalloc.start()
    try:
        values, peak = solve().values, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    truth = exact(row, background)
    return {
        "players": len(row),
        "seconds": timed.outside(solve),
        "peak MB": peak / 1e6,
        "error": np.linalg.norm(values - truth) / np.linalg.norm(truth),
    }
