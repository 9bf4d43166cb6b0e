"""`report`: from any explanation to the page."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import PackageLoader

from gemfix_plugins.files import Location, replacing
from gemfix_plugins.plots import style
from gemfix_plugins.plots.page import TEMPLATES
from gemfix_plugins.plots.sources import cohorts_of, results_of
from gemfix_plugins.reporting import dependence, sections
from gemfix_plugins.results import Result, Results
from gemfix_plugins.results.aggregation import merged_context
from gemfix_plugins.results.graph import printable

_FEWEST_SPLIT_ROWS = 12
_MOST_COHORTS = 6


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


_TEMPLATES = TEMPLATES.overlay(loader=PackageLoader(__package__ or ""), finalize=_as_text)


@dataclass(frozen=True)
class Report:
    """A whole HTML page, which runs no script and loads nothing."""

    title: str
    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        frame = '<iframe srcdoc="{{ page | e }}" style="width:100%;height:80vh;border:0"></iframe>'
        return TEMPLATES.from_string(frame).render(page=self.html)

    def save(self, path: Location) -> None:
        """Write the page."""
        with replacing(path) as file:
            file.write(self.html.encode())


def report(
    source: Any,
    *,
    title: str = "How the model decides",
    output: int | str | None = None,
    cohorts: Any = None,
    rows: Sequence[Hashable] | None = None,
) -> Report:
    """What drives the model, how, which features work together, and why for some cohorts and rows.

    Parameters
    ----------
    source
        One or many results, a shap explanation, a lime explanation, or a list of any of these. For
        a fitted GBEx, pass ``g.explain_all(X)``.
    output
        Which output to report, by position or name. Of two classes, the second by default.
    cohorts
        A label for each row, the name of a feature whose values are the labels, or explanations
        by name as plots take them. Six at most. By default, the lowest and the highest third of
        12 or more predictions.
    rows
        The rows to explain one by one, by their labels in the index. By default those with the
        highest, the middle and the lowest prediction.

    Notes
    -----
    The page shows the 12 largest mean absolute values; how the first six features of a table move
    the prediction; the six strongest pairs by k-SII, from up to 500 rows; each cohort's mean
    prediction and first eight features; each chosen row's six largest values; and how far to trust
    it all. Intervals of means are over rows. It fits a phone or a printer, and a notebook shows it
    inline.

    Examples
    --------
    >>> import gemfix_plugins as gf
    >>> result = gf.GemFix().explain_game(lambda z: z.all(1), 2, names=["not", "bad"])
    >>> "Why it is praise" in gf.report(result, title="Why it is praise").html
    True
    """
    results = _one_output(source, output)
    everyone, first = sections.Group.of(results), results[0]
    values, predictions, _ = everyone
    groups = _cohorts(results, everyone, cohorts, output)
    drivers = sections.drivers(results)
    fidelity = None if first.fidelity is None else float(first.fidelity)
    sample = [row.single() for row in results.spread(sections.MOST_ROWS)]
    html = _TEMPLATES.get_template("report.html").render(
        title=title,
        context=merged_context(list(dict.fromkeys(row.context for row in sample))),
        count=len(results),
        base=float(np.mean(results.stacked("base_value"))),
        drivers=drivers,
        n_features=values.shape[1],
        panels=dependence.panels(results, [bar.key for bar in drivers]),
        pairs=sections.pairs(Results(sample)),
        cohorts=sections.cohorts(groups, drivers),
        cases=[
            sections.case(results[at], values.index[at]) for at in _rows(values, rows, predictions)
        ],
        precision=sections.precision(Results(sample)),
        fidelity=fidelity,
        style=style,
        chart=dependence,
    )
    return Report(title, html)


def _one_output(source: Any, output: int | str | None) -> Results:
    if not (results := results_of(source)):
        raise TypeError(
            f"Cannot report on this {type(source).__name__}: it holds no explained rows. Pass an "
            "explanation made with algorithm='gemfix' or 'gbex', or surrogate.explain_all(X)."
        )
    if output is None and _has_two_classes(results[0]):
        output = 1
    if output is None and (count := results[0].n_outputs) > 1:
        raise ValueError(f"There are {count} outputs. Choose one by position or name: output=0.")
    return (
        results if output is None and results[0].values.ndim == 1 else results.output(output or 0)
    )


def _has_two_classes(result: Result) -> bool:
    return result.n_outputs == 2 and np.allclose(result.values.sum(1), 0, atol=1e-6)


def _cohorts(
    results: Results, everyone: sections.Group, given: Any, output: int | str | None
) -> Mapping[Any, sections.Group]:
    values, predictions, _ = everyone
    if (named := cohorts_of(given)) is not None:
        groups = {
            name: sections.Group.of(_one_output(each, output)) for name, each in named.items()
        }
    elif given is not None:
        labels = _labels(results, given, values).reset_index(drop=True)
        places = pd.Series(range(len(values))).groupby(labels, dropna=False, observed=True)
        groups = {label: everyone.take(at.to_numpy()) for label, at in places}
    elif len(values) >= _FEWEST_SPLIT_ROWS:
        order, third = np.argsort(predictions, kind="stable"), len(values) // 3
        thirds = {"Lowest": order[:third], "Highest": order[-third:]}
        groups = {f"{end} third of predictions": everyone.take(at) for end, at in thirds.items()}
    else:
        groups = {}
    if len(groups) > _MOST_COHORTS:
        raise ValueError(
            f"A report compares at most {_MOST_COHORTS} cohorts, got {len(groups):,}. Merge some, "
            "or cut numbers into ranges with pandas.cut."
        )
    return groups


def _labels(results: Results, given: Any, values: pd.DataFrame) -> Any:
    if np.ndim(given) == 0:
        if not results.has_data or given not in values.columns:
            raise KeyError(
                f"The values of a feature {given!r} are not known. Pass a label per row."
            )
        return results.to_frame("data")[given]
    if (
        isinstance(given, pd.Series)
        and given.index.is_unique
        and values.index.isin(given.index).all()
    ):
        given = given.loc[values.index]
    if len(given) != len(values):
        raise ValueError(f"Got {len(given):,} cohort labels for {len(values):,} rows.")
    return pd.Series(given)


def _rows(
    values: pd.DataFrame, rows: Sequence[Hashable] | None, predictions: np.ndarray
) -> list[int]:
    if rows is None:
        return list(dict.fromkeys(np.argsort(predictions)[[-1, len(values) // 2, 0]].tolist()))
    wanted = list(rows) if pd.api.types.is_list_like(rows) else [rows]
    if missing := [label for label in wanted if label not in values.index]:
        raise KeyError(
            f"No row {missing[0]!r}. Pass labels of the index, such as {values.index[0]!r}."
        )
    return values.index.get_indexer_for(wanted).tolist() if wanted else []
