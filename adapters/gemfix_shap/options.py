"""The settings of one shap call, beyond the masker, model and inputs."""

import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
import shap
from scipy.special import logit
from shap.utils import OpChain

from gemfix_plugins.arrays import Floats
from gemfix_plugins.files import Location
from gemfix_plugins.games import Link, Model
from gemfix_plugins.games.groups import Groups

_FOR_SHAPS_OWN = {
    "fixed_context": "these are Shapley values, which need no tree of the features",
    "l1_reg": "every feature gets its value",
    "nsamples": "pass it to shap_values, or pass max_evals",
    "random_state": "pass seed",
    "approximate": "max_evals sets the effort",
    "tree_limit": "the whole model is explained",
    # These change no value in shap either.
    **dict.fromkeys(("check_additivity", "gc_collect")),
}


@dataclass(frozen=True)
class Options:
    """Also the keys of the ``gemfix_games`` hook's `options`. Most are shap's own arguments.

    Attributes
    ----------
    batch_size
        The most coalitions per model call, or ``None`` for a bounded default.
    further_inputs
        The call's positional arguments after the first, for a model with several inputs.
    labels
        One for each example, if `model_output` is ``"log_loss"``.
    container
        Turns an array or a pandas frame into the kind of table that the user passed.
    shared
        Keeps one-off work for as long as the explainer's model and masker stay.
    threads
        How many calls of the model may be under way at once.
    """

    link: Link
    outputs: Any
    output_names: Sequence[Any] | None
    feature_names: Sequence[Any] | None
    groups: Groups | None
    segments: Any
    keep_index: bool
    batch_size: int | None
    further_inputs: tuple[Any, ...]
    model_output: str | None
    labels: list[Any] | None
    container: Callable[[Any], Any] | None
    shared: dict[Hashable, Any]
    checkpoint: Location | None = None
    mask_token: str | None = None
    model_kwargs: Mapping[str, Any] | None = None
    questions: list[str] | None = None
    threads: int = 1

    def __post_init__(self) -> None:
        size = self.batch_size
        if size is not None and (not isinstance(size, Integral) or size < 1):
            raise ValueError(f"batch_size must be 'auto' or a whole number from 1, got {size!r}.")
        if self.labels and self.outputs is not None:
            raise TypeError("The loss is one output, so there are no outputs= to choose.")

    def model(self, model: Any, row: int) -> Model:
        """The model as one example's game has it."""
        names, outputs = self.output_names, self.outputs
        names = getattr(model, "output_names", None) if names is None else names
        rule = partial(_apply_rule, vars(outputs)) if isinstance(outputs, OpChain) else outputs
        if self.labels:
            made = Model.of_loss(model, self.labels[row], names)
        else:
            made = Model.of(model, names, rule, self.model_output)
        return replace(made, threads=self.threads)


def flat_names(names: Any, shapes: list[tuple[int, ...]]) -> list[Any]:
    count = sum(map(prod, shapes))
    if names is None:
        return list(range(count))
    if len(names) and isinstance(names[0], list | tuple):
        names = [name for of_one_argument in names for name in of_one_argument]
    if len(names) != count:
        raise ValueError(f"Got {len(names)} feature names for {count} features.")
    return list(names)


def pass_over(settings: dict[str, Any]) -> None:
    """Take the arguments that steer shap's own algorithms, and refuse any others."""
    for name, value in settings.items():
        if name not in _FOR_SHAPS_OWN:
            raise TypeError(f"The explainer got an unexpected keyword argument {name!r}.")
        if (reason := _FOR_SHAPS_OWN[name]) and value is not None and value is not False:
            warnings.warn(f"{name} has no effect: {reason}.", stacklevel=3)


def as_rule(state: dict[str, Any]) -> OpChain:
    """shap's rules have ``None`` for ``__setstate__``, so they are kept as their attributes."""
    rule = OpChain()
    vars(rule).update(state)
    return rule


def _apply_rule(state: dict[str, Any], prediction: Floats) -> Any:
    return as_rule(state).apply(shap.Explanation(prediction)).values


def as_link(link: Any) -> Link:
    """One of shap's links, or any function of one number, as a `Link`."""
    if isinstance(link, Link):
        return link
    if isinstance(link, str):  # as KernelExplainer takes them
        link = {"identity": shap.links.identity, "logit": shap.links.logit}.get(link, link)
    if not callable(link):
        raise TypeError(f"The link must be a function such as shap.links.logit, got {link!r}.")
    if link is shap.links.identity:
        return Link()
    if link is shap.links.logit or link is logit:
        return Link.logit()
    return Link(partial(_apply_to_each, link), "linked model output")


def _apply_to_each(link: Callable[[float], float], outputs: Floats) -> Floats:
    return np.vectorize(link, otypes=[float])(outputs)
