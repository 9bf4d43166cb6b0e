"""One example, with the model and the imputer that its masker stands for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_expit
from shap import maskers, models

from gemfix_plugins.games import Imputer, Model
from gemfix_plugins.tabular.alignment import like_frame, with_label
from gemfix_plugins.tabular.containers import in_container
from gemfix_plugins.text import Part, TextImputer
from gemfix_plugins.text.imputers import TEXTS_PER_CALL
from gemfix_plugins.threads import lock_for
from gemfix_shap.images import ImageImputer
from gemfix_shap.language import Answer, Entities, InParts, Request, is_language_model, scorer_for
from gemfix_shap.masking import Arguments, MaskerImputer, averaged, inner_masker
from gemfix_shap.options import Options
from gemfix_shap.text import as_texts, text_imputer


class Reading(NamedTuple):
    """One example as its imputer and the model take it, and as each argument's cells are shown."""

    model: Model
    imputer: Imputer
    data: Any
    untouched: Any
    shapes: list[tuple[int, ...]]
    shown: Sequence[Any]


def read_example(
    masker: Any,
    function: Any,
    args: Arguments,
    options: Options,
    row: int,
    frame: pd.DataFrame | None,
) -> Reading:
    """`masker` may be an imputer. `frame` is the row itself, if it came from one."""
    function, masker, args = _for_this_example(function, masker, args, options, row)
    model = options.model(function, row)
    if isinstance(function, Entities):
        return _for_entities(masker, model, args[0], options)
    if isinstance(masker, Imputer):
        return _for_imputer(masker, model, args, frame, options)
    example = _for_masker(masker, model, args, options)
    if isinstance(function, Answer) and isinstance(example.imputer, TextImputer):
        checks = function.answers.checks(of_log_odds=model.known.scale == "log-odds")
        return example._replace(model=replace(example.model, own_checks=checks))
    return example


def _for_this_example(
    function: Any, masker: Any, args: Arguments, options: Options, row: int
) -> tuple[Any, Any, Arguments]:
    """A model whose outputs are settled, such as by its answer; its masker; and what is masked."""
    inner, (first, *further) = inner_masker(masker), args
    if is_language_model(function, inner):
        if len(further) > 1 or not isinstance(first, str):
            raise TypeError(
                f"The model takes texts, and at most an answer to each. Got {args!r:.200}."
            )
        answer = further[0] if further else _own_answer(masker, first)
        question = options.questions[row] if options.questions else None
        size = options.batch_size or TEXTS_PER_CALL
        request = Request(str(first), answer, question, options.model_kwargs or {}, size)
        return scorer_for(function, inner, request), inner, (first,)
    if options.questions or options.model_kwargs:
        raise TypeError(
            "question=, candidate_labels= and model_kwargs= are for a transformers pipeline or "
            "model. Give a function its further arguments with functools.partial."
        )
    # These two append the same target to every masked input. Left to itself, the first would
    # generate that target again for each coalition.
    if isinstance(masker, maskers.OutputComposite):
        target = np.array(further) if further else masker.model(first)
    elif isinstance(masker, maskers.FixedComposite) and not further:
        target = np.array(args)
    else:
        return function, masker, args
    kind = _LogOdds if isinstance(function, models.TeacherForcing | models.TopKLM) else _WithTarget
    return kind(function, target, first), inner, (first,)


def _own_answer(masker: Any, text: str) -> Any:
    """From a generator that the user gave shap's masker, if it is not the network's own."""
    if isinstance(masker, maskers.OutputComposite) and not hasattr(
        getattr(masker.model, "inner_model", None), "generate"
    ):
        return masker.model(text)[0]
    return None


def _for_imputer(
    imputer: Imputer, model: Model, args: Arguments, frame: pd.DataFrame | None, options: Options
) -> Reading:
    data, *others = args
    names = imputer.feature_names(data)
    if others or (names is None and not np.ndim(data)):
        raise TypeError("An imputer takes one array per example, unless it has feature_names.")
    untouched: Any = data[None] if np.ndim(data) else [data]
    if options.container:
        pair = untouched.repeat(2, 0) if frame is None else frame.iloc[[0, 0]]
        model = in_container(model, options.container, pair)
    if frame is not None:
        model = model.after(partial(with_label, frame.index)) if options.keep_index else model
        model, untouched = model.after(partial(like_frame, frame)), frame
    shape = np.shape(data) or (len(names or ()),)
    return Reading(model, imputer, data, untouched, [shape], [data if np.ndim(data) else names])


def _for_entities(masker: Any, model: Model, text: str, options: Options) -> Reading:
    is_text = isinstance(masker, maskers.Text)
    imputer = text_imputer(masker, text, options.segments, options.mask_token) if is_text else None
    if imputer is None:
        raise TypeError("Token classification needs shap's own Text masker. Leave the masker out.")
    pieces = np.array(imputer.pieces, str)
    return Reading(model, InParts(imputer), text, [[Part(text, 0)]], [pieces.shape], [pieces])


def _for_masker(masker: Any, model: Model, args: Arguments, options: Options) -> Reading:
    shapes = None
    if options.container:
        model = in_container(model, options.container, as_texts([args[0]] * 2))
    if isinstance(masker, maskers.Text):
        if len(args) > 1:
            raise TypeError("Only a language model takes answers beside the texts.")
        if text := text_imputer(masker, args[0], options.segments, options.mask_token):
            pieces = np.array(text.pieces, str)
            return Reading(model, text, args[0], as_texts([*args]), [pieces.shape], [pieces])
    if isinstance(masker, maskers.Image):
        image = np.asarray(*args)
        shapes, filler = [image.shape], ImageImputer(masker, image)
        if type(masker).__call__ is maskers.Image.__call__:
            return Reading(model, filler, image, image[None], shapes, [image])
    imputer = MaskerImputer(masker, args, shapes)
    model = replace(model, function=partial(averaged, model.function))
    shown = masker.data_transform(*args) if hasattr(masker, "data_transform") else args
    return Reading(model, imputer, args, imputer.untouched, imputer.shapes, shown)


class _WithTarget:
    """shap's language models keep their latest target, so one thread at a time may use each."""

    def __init__(self, model: Any, target: Any, example: Any) -> None:
        self.model, self.target = model, target
        with lock_for(model):
            self(np.array([example]))  # it names its outputs after that target
            self.output_names = getattr(model, "output_names", None)

    def __call__(self, inputs: Any) -> Any:
        with lock_for(self.model):
            return self.model(inputs, np.repeat(self.target, len(inputs), axis=0))


class _LogOdds(_WithTarget):
    def log_probability(self, inputs: Any) -> Any:
        return log_expit(self(inputs))
