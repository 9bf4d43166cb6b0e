"""The time of every public path, on a small and a large input, beside the host's own method."""

import warnings
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import partial
from importlib import import_module
from io import StringIO

from gemfix_bench.methods import TITLES, global_seed
from gemfix_bench.report import OK, Report
from gemfix_bench.scores import geometric_mean
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES, paths
from gemfix_bench.timing.clock import seconds_of
from gemfix_bench.units import Record, Unit, missing

GROUPS = {
    "Through shap": ("in_shap", "shap"),
    "Through lime": ("in_lime", "lime"),
    "Through Captum": ("in_captum", "captum"),
    "With a result": ("results", "shap"),
}
METHOD = f"""CPU time of one whole call on one thread, with the construction of the explainer, \
after a first call on the small input. shap and Captum get {paths.EVALUATIONS} evaluations and \
lime its default number of rows, as do both back ends. The models cost next to nothing and \
accuracy is not scored, so this is the view least kind to a solver. A ratio above 1 is a loss."""


def run(session: Session) -> Report:
    sizes = (False,) if session.size == "quick" else (False, True)
    sections, verdict = {}, []
    for title, (module, host) in GROUPS.items():
        if missing([host]):
            verdict.append(f"{title}: not timed, since {host} is not installed.")
            continue
        units = [
            Unit(
                {"path": path.__name__.replace("_", " ")},
                partial(_time, path, sizes),
                (title, sizes),
                [host],
                SOURCES,
            )
            for path in import_module(f"{paths.__name__}.{module}").PATHS
        ]
        runs = session.run(title, units)
        table = runs[runs["status"] == OK].drop(columns=["part", "status"])
        sections[title] = table = table.set_index(["path", "input"])
        for name in TITLES.values():
            ratios = table[f"{name} / host"] = table[f"{name}, ms"] / table["host, ms"]
            verdict.append(
                f"{title}, {name} takes {geometric_mean(ratios):.2g} times the host's time, and "
                f"at worst {ratios.max():.2g} ({': '.join(ratios.idxmax())})."
            )
    return Report("The time of every path", verdict, METHOD, sections)


def _time(path: Callable[[bool], paths.Case], sizes: tuple[bool, ...]) -> list[Record]:
    # The hosts print progress bars and advice whatever they are told.
    with global_seed(0), warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
        _, *records = (_time_case(path(large)) for large in (False, *sizes))
    return records


def _time_case(case: paths.Case) -> Record:
    ours = {f"{title}, ms": 1e3 * seconds_of(case.ours(name)) for name, title in TITLES.items()}
    host = 1e3 * seconds_of(case.host) if case.host else float("nan")
    return {"input": case.size, "host": case.peer, "host, ms": host, **ours}
