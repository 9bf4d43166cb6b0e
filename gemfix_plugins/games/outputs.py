"""Call a model as users hold it, and read what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results import Context

LOGIT_CLIP = 1e-15


def as_predictor(model: Any) -> tuple[Callable[..., Any], Context]:
    """The function to call for a model or a fitted estimator, and what is known of its outputs."""
    if not callable(model):
        methods = [
            m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m)
        ]
        if not methods:
            raise TypeError(
                f"Expected a function or a fitted estimator as the model, got {type(model)}."
            )
        model = getattr(model, methods[0])
    scales = {"predict_proba": "probability", "predict_log_proba": "log-probability"}
    if (scale := scales.get(getattr(model, "__name__", ""))) is None:
        return model, Context()
    classes = getattr(getattr(model, "__self__", None), "classes_", None)
    names = tuple(map(str, classes)) if isinstance(classes, np.ndarray) else None
    return model, Context(outputs=names, scale=scale)


def as_outputs(returned: Any, n_rows: int) -> Floats:
    """What a model returned for `n_rows` inputs, as float64 ``(n_rows,)`` or ``(n_rows, k)``."""
    if hasattr(returned, "detach"):
        returned = returned.detach().cpu().double()
        returned = returned.numpy()
    try:
        outputs = np.array(returned, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The model must return numbers ({error}). For a classifier, explain its "
            "probabilities or scores, not its labels."
        ) from error
    if n_rows == 1 < len(outputs) and outputs.ndim == 1:
        outputs = outputs[None]  # the model squeezed its only row away
    if len(outputs) != n_rows or outputs.ndim > 2:
        raise ValueError(
            f"The model got {n_rows} inputs and returned shape {outputs.shape}. It must return "
            f"({n_rows},) or ({n_rows}, outputs)."
        )
    return outputs


def require_one_name_each(names: tuple[str, ...] | None, n_outputs: int) -> None:
    if names is not None and len(names) != n_outputs:
        raise ValueError(f"Got {len(names)} output names for {n_outputs} outputs.")


def require_finite(outputs: Floats, describe: Callable[[int], str]) -> None:
    """Refuse NaN and infinity, showing one input that caused them."""
    broken = ~np.isfinite(outputs)
    if broken.any():
        row = int(np.nonzero(broken)[0][0])
        raise ValueError(
            f"The model returned {outputs[row]} for {describe(row)}. It must return finite "
            "numbers for every mix of present and absent features."
        )


@dataclass
class Link:
    """Maps a mean model output to the scale that is explained, and remembers any clip."""

    function: Callable[[Floats], Any] | None = None
    scale: str | None = None
    is_logit: bool = False
    clipped: bool = False

    @classmethod
    def logit(cls) -> "Link":
        return cls(logit, "log-odds", is_logit=True)

    def __call__(self, outputs: Floats) -> Floats:
        if self.function is None:
            return outputs
        if self.is_logit:
            if outputs.min(initial=0) < -1e-6 or outputs.max(initial=1) > 1 + 1e-6:
                raise ValueError(
                    "The logit link needs probabilities, but the model returned values from "
                    f"{outputs.min():.4g} to {outputs.max():.4g}."
                )
            inside = np.clip(outputs, LOGIT_CLIP, 1 - LOGIT_CLIP)
            self.clipped |= bool((inside != outputs).any())
            outputs = inside
        with np.errstate(all="ignore"):
            linked = np.asarray(self.function(outputs), dtype=float)
        if (broken := ~np.isfinite(linked)).any():
            raise ValueError(
                f"The link turned the output {outputs[broken][0]:.4g} into {linked[broken][0]}. "
                "Use a link that is finite for every output of the model."
            )
        return linked

    def slope(self, outputs: Floats) -> Floats:
        """The link's derivative."""
        if self.function is None:
            return np.ones_like(outputs)
        if self.is_logit:
            return 1 / np.maximum(outputs * (1 - outputs), LOGIT_CLIP)
        step = 1e-6 * np.abs(outputs) + 1e-300
        return (self(outputs + step) - self(outputs - step)) / (2 * step)

    def describe(self, context: Context) -> Context:
        """`context` with this link's scale, and a note if it has clipped anything."""
        clip = (f"Probabilities were clipped to within {LOGIT_CLIP:g} of 0 and 1.",) * self.clipped
        return replace(context, scale=self.scale or context.scale, notes=context.notes + clip)
