"""lime's result types, filled with a back end's results."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
from lime.explanation import Explanation
from lime.lime_tabular import TableDomainMapper

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results import Result
from gemfix_plugins.results.explained import shortfall
from gemfix_plugins.results.graph import printable
from gemfix_plugins.results.rows import Row, plain_cells

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TERMS_IN_HTML = 10
UNLISTED = -1
"""The id of a player that lime's lists leave out: text that is held fixed."""
_INCHES_PER_BAR = 0.22
_LONGEST_LABEL = 60


@dataclass(frozen=True)
class PerLabel(Mapping[int, Any]):
    """One attribute of each label's result, computed on first use."""

    results: Mapping[int, Result]
    attribute: str

    def __getitem__(self, label: int) -> Any:
        if label not in self.results:
            raise KeyError(f"The label {label} was not explained, only {list(self.results)}.")
        return getattr(self.results[label], self.attribute)

    def __iter__(self) -> Iterator[int]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __repr__(self) -> str:
        return repr(dict(self))


def fill(exp: Any, results: Mapping[int, Result], ids: Sequence[int], count: int | None) -> None:
    """Give a lime explanation each label's `count` largest values, and the results behind them."""
    row, named = _row(exp, ids), {}
    for result in results.values():  # a regression has one result under two labels
        named[result] = replace(result, row=row)
    results = {label: named[result] for label, result in results.items()}
    for label, result in results.items():
        ranked = np.argsort(-np.abs(result.values), kind="stable")
        ranked = ranked[np.asarray(ids)[ranked] != UNLISTED][:count]
        exp.local_exp[label] = [(ids[player], float(result.values[player])) for player in ranked]
        exp.intercept[label] = result.base_value
        exp.local_pred = np.array([result.base_value + result.values[ranked].sum()])
        exp.score = float("nan") if result.fidelity is None else result.fidelity
    exp.results = dict(results)
    exp.interactions = PerLabel(exp.results, "interactions")
    exp.graph = PerLabel(exp.results, "graph")


def _row(exp: Any, ids: Sequence[int]) -> Row | None:
    """A table's cells. lime writes a category into the feature's name, and "True" as its value."""
    mapper = getattr(exp, "domain_mapper", None)
    if not isinstance(mapper, TableDomainMapper) or mapper.scaled_row is None:
        return None
    cells = [
        mapper.exp_feature_names[at].partition("=")[2]
        if mapper.feature_values[at] == "True"
        else mapper.scaled_row[at]
        for at in ids
    ]
    return Row(None, cells=plain_cells(np.array(cells, object)))


def fill_regression(exp: Any, result: Result, ids: Sequence[int], count: int | None) -> None:
    """As lime does it: label 1 holds the weights, and label 0 their negatives."""
    fill(exp, {0: result, 1: result}, ids, count)
    exp.local_exp[0] = [(feature, -weight) for feature, weight in exp.local_exp[1]]
    exp.min_value = result.base_value + float(result.values.clip(max=0).sum())
    exp.max_value = result.base_value + float(result.values.clip(min=0).sum())


class ShapleyExplanation(Explanation):
    """lime's ``Explanation``, whose page also lists interactions. No class names: a regression.

    Attributes
    ----------
    results, interactions, graph
        By label: the whole `gemfix_plugins.Result`, and those two attributes of it.
    """

    results: dict[int, Result]

    def __init__(self, mapper: Any, prediction: Floats, class_names: list[str] | None) -> None:
        mode = "regression" if class_names is None else "classification"
        # Without a generator of its own, as_html draws element ids from NumPy's global one.
        super().__init__(mapper, mode, class_names, np.random.RandomState())
        if class_names is None:
            self.predicted_value = float(prediction[0])
        else:
            self.predict_proba = prediction

    def as_html(self, labels: Sequence[int] | None = None, *args: Any, **kwargs: Any) -> str:
        page = super().as_html(labels, *args, **kwargs)
        # lime writes names into its last script as they are, where "</script>" would end it.
        start = page.index("<script>", page.index("</head><body>")) + len("<script>")
        end = page.rindex("</script>")
        script = re.sub("[<\ud800-\udfff]", lambda m: f"\\u{ord(m[0]):04x}", page[start:end])
        if self.mode == "regression":
            labels = [self.dummy_label]
        tables = map(self._interaction_table, self.available_labels() if labels is None else labels)
        return f"{page[:start]}{script}</script>{''.join(tables)}</body></html>"

    def as_pyplot_figure(self, label: int = 1, **kwargs: Any) -> "Figure":
        from gemfix_plugins.plots.style import short

        figure = super().as_pyplot_figure(label, **kwargs)
        (axes,) = figure.axes
        names = [short(name.get_text(), _LONGEST_LABEL) for name in axes.get_yticklabels()]
        axes.set_yticks(axes.get_yticks(), names, parse_math=False)
        axes.set_title(printable(axes.get_title()), parse_math=False)
        figure.set_figheight(max(figure.get_figheight(), _INCHES_PER_BAR * min(len(names), 200)))
        figure.set_layout_engine("constrained")
        return figure

    def show_in_notebook(self, *args: Any, **kwargs: Any) -> None:
        from IPython.display import HTML, display  # lime's own import is gone from IPython 9

        display(HTML(self.as_html(*args, **kwargs)))

    def _interaction_table(self, label: int) -> str:
        result = self.results[label]
        if not result.fits:
            return ""
        terms = list(result.interactions.items())
        rows = [
            f"<tr><td>{escape(printable(' × '.join(map(str, names))))}</td>"
            f'<td style="text-align:right;padding-left:2em">{value:+.3g}</td></tr>'
            for names, value in terms[:TERMS_IN_HTML]
        ]
        if not terms or len(terms) > TERMS_IN_HTML:
            remark = f"and {len(terms) - TERMS_IN_HTML} more" if terms else "None stands out."
            rows.append(f"<tr><td>{remark}</td></tr>")
        if result.has_own_game and not result.interactions.coverage.describes:
            rows.append(f'<tr><td colspan="2">{shortfall(result.interactions.explained)}</td></tr>')
        title = "" if self.mode == "regression" else f" for {self.class_names[label]}"
        return (
            f'<div style="font-family:sans-serif"><h3>Interactions{escape(printable(title))}</h3>'
            f"<table>{''.join(rows)}</table></div>"
        )
