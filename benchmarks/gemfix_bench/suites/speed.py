"""How much sooner GEM-FIX reaches the error of a host's KernelSHAP, through that host."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from gemfix_bench.methods import OURS
from gemfix_bench.report import OK, Report, Section
from gemfix_bench.scores import geometric_mean
from gemfix_bench.session import Session
from gemfix_bench.timing import SOURCES
from gemfix_bench.timing.tables import MODELS, TABLES
from gemfix_bench.units import Record, Unit
from gemfix_bench.wording import times_lower

METHOD = """Each problem's target is the relative error of the host's KernelSHAP: at its default \
budget with l1_reg=False on tables, and at the budget shown on text and images. In shap, each \
other setting of l1_reg races as a peer of its own. The time of GEM-FIX is read between the two \
budgets, a factor of two apart, on either side of that error. A peer that falls short is credited \
with half the error for four times the time. Times are CPU seconds per example, with the \
construction of the explainer and without imports or compilation. The truth is exact (to about \
1e-4 for the network on tables), or a long independent run whose own error is shown."""


def run(session: Session) -> Report:
    runs = session.run("Races", _units(session))
    done = runs[runs["status"] == OK]
    compared = {
        group: pd.DataFrame.from_dict(
            {name: _compare(laps) for name, laps in races.groupby("problem", sort=False)},
            orient="index",
        ).rename_axis("problem")
        for group, races in done.groupby("group", sort=False)
    }
    verdict = [
        f"{group}: {OURS}'s time is {times_lower(geometric_mean(sooner))} the quickest peer's. The "
        f"lowest ratio is {sooner.min():.1f} ({sooner.idxmin()})."
        for group, table in compared.items()
        for sooner in [table["times sooner"]]
    ]
    sections = {str(group): Section(table) for group, table in compared.items()}
    return Report("Time to the same error", verdict, METHOD, sections)


def _units(session: Session) -> Iterator[Unit]:
    def unit(group: str, name: str, needs: list[str], builder: str, *sizes: Any) -> Unit:
        work = partial(_race, builder, *sizes, session.store)
        return Unit({"group": group, "problem": name}, work, sizes, needs, SOURCES)

    quick, folder = session.size == "quick", session.data
    rows, n_background = session.pick(quick=(1, 5), default=(3, 100), full=(20, 100))
    for table, kind in product(["breast_cancer"] if quick else TABLES, MODELS):
        needs = ["shap", *["lightgbm"] * (kind == "LightGBM")]
        arguments = "tables:table_race", table, kind, rows, n_background, folder
        yield unit("Tables through shap", f"{kind}, {table}", needs, *arguments)
    sizes = session.pick(quick=(1, 128, 2**11), default=(3, 2048, 2**16), full=(10, 2048, 2**19))
    for patches in (16,) if quick else (16, 64):
        name = f"{patches} patches, {sizes[1]:,} evaluations"
        yield unit("A CNN through Captum", name, ["captum"], "networks:image_race", patches, *sizes)
    sizes = (5, 2048, 2**15) if session.size == "full" else (2, 512, 2**12)
    for tokens in () if quick else (12, 20):
        name = f"{tokens} tokens, {sizes[1]:,} evaluations"
        needs = ["shap", "torch", "transformers"]
        yield unit(
            "DistilBERT through shap", name, needs, "networks:text_race", tokens, *sizes, folder
        )


def _race(builder: str, *arguments: Any) -> list[Record]:
    """`builder` is a name, so that its module is imported only if torch is there."""
    return resolve_name(f"gemfix_bench.timing.{builder}")(*arguments).run()


def _compare(laps: pd.DataFrame) -> dict[str, Any]:
    peers = laps.set_index("method").drop(OURS)
    ours, quicker = laps.set_index("method").loc[OURS], peers["seconds"].idxmin()
    return {
        "error": peers["error"].iloc[0],
        "truth's error": ours["truth's error"],
        "quicker peer": quicker,
        "its seconds": peers["seconds"].min(),
        "our seconds": ours["seconds"],
        "our evaluations": round(ours["budget"]),
        "times fewer evaluations": peers["budget"].min() / ours["budget"],
        "times sooner": peers["seconds"].min() / ours["seconds"],
    }
