"""Read a call's inputs: one example or many, the model's other arguments, and the labels."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from shap import maskers

from gemfix_plugins.games import Imputer
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.containers import Convert, converter
from gemfix_plugins.tabular.rows import as_rows, with_names
from gemfix_shap.several import Packing, backgrounds_for
from gemfix_shap.tables import background_of, is_table


class Inputs(NamedTuple):
    """Each argument of the model with an axis for examples, and whether that had to be added."""

    arguments: tuple[Any, ...]
    single: bool
    container: Convert | None = None


def read_inputs(masker: Any, given: tuple[Any, ...]) -> Inputs:
    if not (is_table(masker) or isinstance(masker, Conditional)):
        inputs, container = _for_masker(masker, given[0])
        batch, single = _masker_batch(masker, inputs)
        further = ([other] if single else other for other in given[1:])
        return Inputs((batch, *further), single, container)
    background = background_of(masker).data
    if (several := backgrounds_for(background, given)) is None:
        batch, single = _table_batch(background, given[0])
        return Inputs((batch, *given[1:]), single, converter(given[0], background))
    arguments = given[0] if len(given) == 1 else given
    batches, singles = zip(*map(_table_batch, several, arguments), strict=True)
    packing = Packing(tuple(map(converter, arguments, several)), is_list=len(given) == 1)
    return Inputs(batches, all(singles), packing)


def with_labels_apart(
    model_output: str | None, given: tuple[Any, ...], y: Any
) -> tuple[tuple[Any, ...], Any]:
    if model_output != "log_loss" and y is not None:
        raise TypeError('Labels are for an explainer with model_output="log_loss".')
    if model_output != "log_loss" or y is not None:
        return given, y
    if len(given) == 1 or given[-1] is None:
        raise TypeError('model_output="log_loss" needs the labels too: explainer(X, y).')
    return given[:-1], given[-1]


def with_questions_apart(inputs: Any, question: Any) -> tuple[Any, Any]:
    """The contexts and their questions, from the dicts or the table that a pipeline would take."""
    if isinstance(inputs, list | tuple) and inputs and all(map(_has_question, inputs)):
        inputs = {key: [own[key] for own in inputs] for key in ("context", "question")}
    if question is None and _has_question(inputs):
        return inputs["context"], inputs["question"]
    return inputs, question


def read_questions(questions: Any, count: int) -> list[str]:
    listed = [questions] * count if isinstance(questions, str) else list(questions)
    if len(listed) != count or not all(isinstance(question, str) for question in listed):
        raise ValueError(f"Pass one question as a string, or one for each of {count} contexts.")
    return list(map(str, listed))


def _has_question(inputs: Any) -> bool:
    return isinstance(inputs, Mapping | pd.DataFrame) and {"context", "question"} <= set(inputs)


def read_labels(labels: Any, batch: Any) -> list[Any]:
    """One for each example, by position."""
    if isinstance(labels, pd.Series) and isinstance(batch, pd.DataFrame | pd.Series):
        own, rows = labels.index, batch.index
        if not own.equals(rows) and len(own) == len(rows) and own.isin(rows).all():
            raise ValueError(
                "The labels have the rows' index in another order. Pass y.loc[X.index] to match "
                "them by index, or y.to_numpy() to match them by position."
            )
    listed = np.atleast_1d(np.asarray(with_names(labels), object))
    count = batch.shape[0] if hasattr(batch, "shape") else len(batch)
    if listed.shape not in ((count,), (count, 1)):
        raise ValueError(f"Expected one label for each of {count} examples, got {listed.shape}.")
    return listed.ravel().tolist()


def _for_masker(masker: Any, inputs: Any) -> tuple[Any, Convert | None]:
    if isinstance(masker, Imputer):
        return with_names(inputs), converter(inputs)
    if not hasattr(inputs, "columns"):
        return inputs, None
    frame = with_names(inputs)
    if not getattr(masker, "text_data", False):
        return frame, None
    if frame.shape[1] != 1:
        raise ValueError(
            f"The Text masker takes one column of texts, got {list(frame.columns)}. Pass one, as "
            f"in X[{frame.columns[0]!r}]."
        )
    return frame.iloc[:, 0], partial(_as_column, frame.columns, converter(inputs))


def _as_column(name: pd.Index, convert: Convert | None, texts: np.ndarray) -> Any:
    frame = pd.DataFrame(texts, columns=name)
    return convert(frame) if convert else frame


def _masker_batch(masker: Any, inputs: Any) -> tuple[Any, bool]:
    if isinstance(inputs, str):
        return [inputs], True
    _require_some(inputs)
    if isinstance(inputs, Mapping):  # a batch from a Hugging Face data set
        return _masker_batch(masker, inputs["text"])
    if not _is_one_array(masker, inputs):
        return inputs, False
    return as_rows(inputs).data if isinstance(inputs, pd.Series) else np.asarray(inputs)[None], True


def _table_batch(background: Any, inputs: Any) -> tuple[Any, bool]:
    _require_some(inputs)
    inputs = with_names(inputs)
    n_axes, rows = np.ndim(inputs), as_rows(inputs).data
    single = n_axes == len(as_rows(background).row_shape)
    return rows[None] if single and n_axes > 1 else rows, single


def _require_some(inputs: Any) -> None:
    if not (inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)):
        raise ValueError("There is nothing to explain: the input is empty.")


def _is_one_array(masker: Any, inputs: Any) -> bool:
    if isinstance(masker, maskers.Image):
        return np.shape(inputs) == tuple(masker.input_shape)
    first = None if isinstance(inputs, pd.DataFrame) else next(iter(inputs))
    return isinstance(first, int | float | np.number)
