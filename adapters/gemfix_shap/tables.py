"""Backgrounds, and the Independent and Partition maskers, as a problem."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy import sparse
from shap.maskers import Impute, Independent

from gemfix_plugins.games import Model
from gemfix_plugins.games.checks import predict_alone
from gemfix_plugins.problem import Problem
from gemfix_plugins.store import fingerprint
from gemfix_plugins.tabular.alignment import align, match_columns, with_label
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.containers import in_container
from gemfix_plugins.tabular.problem import SharedTable, TableProblem, in_groups
from gemfix_plugins.tabular.rows import FrameRows, as_rows
from gemfix_plugins.tabular.setups import Setups
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.tabular.weights import Background, is_summary
from gemfix_shap.layout import Layout, table_layout
from gemfix_shap.options import Options, flat_names
from gemfix_shap.several import Joint, Packing

SETUPS = "setups"
"""Our key in ``Options.shared``."""


class Call(NamedTuple):
    """A problem, with a layout for each argument of the model.

    A checkpoint knows the call by its `masker` and `inputs`. A table's are in one order of columns.
    """

    problem: Problem
    layouts: list[Layout]
    masker: Any
    inputs: Any


def is_table(masker: Any) -> bool:
    """Whether this is background data, or one of shap's maskers that only hold some."""
    if callable(masker):
        return type(masker).__call__ is Independent.__call__
    return (
        isinstance(masker, list | tuple | Mapping | Background)
        or is_summary(masker)
        or hasattr(masker, "__array__")
        or sparse.issparse(masker)
    )


def as_conditional(masker: Any) -> Conditional | None:
    """shap's two ways to say that absent features follow the present ones, as under a Gaussian."""
    if isinstance(masker, Impute) and hasattr(masker, "cov"):  # where newer shap keeps moments
        return Conditional.gaussian(masker.mean, masker.cov)
    given = masker.data if isinstance(masker, Impute) else masker
    # A mean of one number is a row of a table, which happens to have these two columns.
    if isinstance(given, Mapping) and set(given) == {"mean", "cov"} and np.ndim(given["cov"]) == 2:
        return Conditional.gaussian(given["mean"], given["cov"])
    if not isinstance(masker, Impute):
        return None
    if masker.method != "linear":
        raise ValueError(f'Impute has only the method "linear", got {masker.method!r}.')
    rows = as_rows(given)
    numbers = rows.numbers(np.arange(rows.n_columns))
    if not np.isfinite(numbers).all():
        raise ValueError(
            "Impute is a Gaussian, which needs a number in every cell. For categories and gaps, "
            "pass gemfix_plugins.Conditional(X)."
        )
    mean = numbers.mean(0)
    named = mean if rows.column_names is None else pd.Series(mean, rows.data.columns)
    return Conditional.gaussian(named, np.atleast_2d(np.cov(numbers, rowvar=False)))


def background_of(masker: Any) -> Background:
    """For a `Conditional`, and anything that `is_table`."""
    if isinstance(masker, Conditional):
        return Background.of(masker.data)
    if callable(masker) and masker.output_dataframe:
        return Background(pd.DataFrame(masker.data, columns=masker.feature_names))
    return Background.of(masker.data if callable(masker) else masker)


def read_table(masker: Any, function: Any, inputs: Any, options: Options) -> Call:
    given, names, joint = background_of(masker), options.feature_names, None
    background, packing = given.data, options.container
    conditional = masker if isinstance(masker, Conditional) else None
    if isinstance(packing, Packing):
        joint = Joint(background, (inputs, *options.further_inputs))
        background, inputs = joint.background, joint.rows
        names = joint.column_names if names is None else flat_names(names, [(joint.ends[-1],)])
    elif options.further_inputs:
        raise TypeError(
            "The explainer got several arguments, but one background. Pass a list with a "
            'background for each input, model_output="log_loss" for labels, or options by keyword.'
        )
    elif isinstance(background, pd.DataFrame) and (callable(masker) or is_summary(masker)):
        background = _with_dtypes_of(inputs, background)
    table = Table(
        options.model(function, 0),
        Background(background, given.weights),
        groups=options.groups,
        column_names=names,
        link=options.link,
        batch_size=options.batch_size,
        sample=not callable(masker),
    )

    def called(model: Model) -> Model:
        """As a function of the table's own rows."""
        model = replace(model, rows_per_call=table.model.rows_per_call)
        if joint and isinstance(packing, Packing):
            return joint.behind(model, packing, function)
        return in_container(model, packing, packing and table.align(inputs)[1].take([0, 0]).data)

    def problem_of(shared: SharedTable) -> Problem:
        return conditional.problem(shared) if conditional else TableProblem(shared)

    setups: Setups = options.shared.setdefault(SETUPS, Setups())
    with _naming_texts_as_the_cause(background):
        whole = SharedTable(table.replace(model=called(table.model)), inputs, setups)
        if _are_texts(background):
            whole.prepare()
    aligned, rows = whole.table, whole.rows
    layouts = joint.layouts(aligned) if joint else [_layout(whole, masker)]
    known_by = [table.background.data, table.weights, conditional], rows.data
    if not (options.keep_index or callable(table.model.outputs) or options.labels):
        return Call(problem_of(whole), layouts, *known_by)
    by_label: dict[Any, Model] = {}

    def table_for(row: int) -> Table:
        """Rows share one-off work if they explain the same outputs, label and index."""
        model, index, label, data = aligned.model, None, None, rows.take([row]).data
        if options.labels:
            if (label := options.labels[row]) not in by_label:
                by_label[label] = called(options.model(function, row))
            model = by_label[label]
        if options.keep_index:
            index, model = data.index[0], model.after(partial(with_label, data.index))
        if callable(model.outputs):
            model = predict_alone(model, data).model
        return aligned.replace(model=model, variant=(label, index))

    def part(positions: list[int]) -> Problem:
        own = tables[positions[0]]
        # An index, or a regressor's label, would seldom come again.
        recurs = not options.keep_index and (
            not options.labels or own.model.known.scale == "log loss"
        )
        return problem_of(SharedTable(own, rows.take(positions), setups if recurs else None))

    tables = list(map(table_for, range(len(rows))))
    problem = in_groups([fingerprint([own.model.outputs, own.variant]) for own in tables], part)
    return Call(problem, layouts, *known_by)


def _layout(shared: SharedTable, masker: Any) -> Layout:
    layout = table_layout(shared.rows, shared.table.players, shared.table.names)
    tree = getattr(masker, "clustering", None) if callable(masker) else None
    if tree is None or shared.table.groups:
        return layout
    return replace(layout, clustering=np.broadcast_to(tree, (len(shared.rows), *tree.shape)))


def _are_texts(background: Any) -> bool:
    is_flat = isinstance(background, list | tuple) or len(getattr(background, "shape", ())) == 1
    return is_flat and infer_dtype(list(background)) == "string"


@contextmanager
def _naming_texts_as_the_cause(background: Any) -> Iterator[None]:
    """A flat list of strings is one row of categories, if the inputs and the model agree."""
    try:
        yield
    except Exception as error:
        if not _are_texts(background):
            raise
        raise TypeError(
            "The background is a flat list of strings, which does not work as one row. Texts "
            "need no background, since their words are removed: pass shap.maskers.Text() in its "
            "place."
        ) from error


def _with_dtypes_of(rows: Any, frame: pd.DataFrame) -> Any:
    """shap's maskers and summaries flatten a DataFrame's dtypes, so `rows` lend theirs back."""
    frame = frame.infer_objects()
    for position in np.flatnonzero(frame.dtypes == np.dtype(object)):
        if any(cell is pd.NA for cell in frame.iloc[:, position]):
            frame.isetitem(position, frame.iloc[:, position].convert_dtypes())
    if not isinstance(given := as_rows(rows), FrameRows):
        return frame
    lent = match_columns(given.data, frame.columns).copy(deep=False)
    for position in np.flatnonzero(lent.dtypes == np.dtype(object)):
        if frame.dtypes.iloc[position].kind in "iuf" and lent.iloc[:, position].isna().all():
            lent.isetitem(position, np.full(len(lent), np.nan))  # None is no sign of objects
    return align(FrameRows(lent), FrameRows(frame))[1]
