"""What a shap call tells the ``gemfix_games`` hook, beyond the masker, model and inputs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import shap
from scipy.special import logit
from shap.utils import OpChain

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Link
from gemfix_plugins.games.groups import Groups


@dataclass(frozen=True)
class Options:
    """The keys of the hook's `options`. Most are shap's arguments of the same name.

    Attributes
    ----------
    batch_size
        The most coalitions per model call, or ``None`` for a bounded default.
    further_inputs
        The call's positional arguments after the first, for a model with several inputs.
    shared
        Lasts as long as the explainer, and keeps one-off work.
    """

    link: Link = field(default_factory=Link)
    outputs: Any = None
    output_names: Sequence[Any] | None = None
    feature_names: Sequence[Any] | None = None
    groups: Groups | None = None
    segments: Any = None
    batch_size: int | None = None
    further_inputs: tuple[Any, ...] = ()
    shared: dict[Hashable, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        size = self.batch_size
        if size is not None and (not isinstance(size, Integral) or size < 1):
            raise ValueError(f"batch_size must be 'auto' or a whole number from 1, got {size!r}.")


def as_link(link: Any) -> Link:
    """One of shap's links, or any function of one number, as a `Link`."""
    if isinstance(link, Link):
        return link
    if not callable(link):
        raise TypeError(f"The link must be a function such as shap.links.logit, got {link!r}.")
    if link is shap.links.identity:
        return Link()
    if link is shap.links.logit or link is logit:
        return Link.logit()
    return Link(partial(_apply_to_each, link), "linked model output")


def _apply_to_each(link: Callable[[float], float], outputs: Floats) -> Floats:
    return np.vectorize(link, otypes=[float])(outputs)


def choose_outputs(outputs: Any, prediction: Floats, names: Sequence[Any] | None) -> Any:
    """shap's ``outputs=`` as a position or a list of positions, for a row with this prediction."""
    count = prediction.size
    if isinstance(outputs, OpChain):
        outputs = outputs.apply(shap.Explanation(prediction.ravel())).values
    known = [] if names is None else [str(name) for name in names]

    def position(output: Any) -> int:
        if isinstance(output, str) and output in known:
            return known.index(output)
        if isinstance(output, Integral) and -count <= int(output) < count:
            return int(output) % count
        by_name = f", or one of {known}" if known else ""
        raise IndexError(f"No output {output!r}. Pass a position below {count}{by_name}.")

    if np.ndim(outputs) == 0:
        return position(outputs)
    if not len(outputs):
        raise ValueError("outputs= selects nothing. Leave it out to explain every output.")
    return [position(output) for output in outputs]
