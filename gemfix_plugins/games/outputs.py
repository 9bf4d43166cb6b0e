"""Read what a model returns, and map it to the scale that is explained."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logit

from gemfix_plugins.arrays import Floats
from gemfix_plugins.results import Context

LOGIT_CLIP = 1e-15
_OUTLINED_AT = (-30.0, -0.6, 0.001, 0.3, 0.6, 0.999, 2.5, 30.0, 1e6)


class OutputError(ValueError):
    """The model returned something that cannot be explained."""


def as_outputs(returned: Any, n_rows: int) -> Floats:
    """What a model returned for `n_rows` inputs, as float64 ``(n_rows,)`` or ``(n_rows, k)``.

    Further axes are flattened, and a list with a table for each target is joined side by side.
    """
    if isinstance(returned, list | tuple) and getattr(next(iter(returned), 0), "ndim", 0) > 1:
        return np.column_stack([as_outputs(target, n_rows) for target in returned])
    if hasattr(returned, "detach"):
        returned = returned.detach().cpu()
        returned = (returned.double() if returned.is_floating_point() else returned).numpy()
    if np.ma.is_masked(returned):
        raise OutputError("The model returned masked cells. It must give a number for each.")
    try:
        outputs = np.array(returned, ndmin=1)
        outputs = outputs if outputs.dtype.kind == "c" else outputs.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"The model must return numbers ({error}). For a classifier, explain its "
            "probabilities or scores, not its labels."
        ) from error
    if outputs.dtype.kind == "c":
        raise OutputError("Complex data not supported: return its real part or its modulus.")
    if n_rows == 1 < len(outputs) and outputs.ndim == 1:
        outputs = outputs[None]  # the model squeezed its only row away
    if len(outputs) != n_rows:
        raise OutputError(
            f"The model got {n_rows} inputs and returned shape {outputs.shape}. It must return "
            f"({n_rows},) or ({n_rows}, outputs)."
        )
    return outputs.reshape(n_rows, -1) if outputs.ndim > 2 else outputs


def require_finite(outputs: Floats, describe: Callable[[int], str], start: int = 0) -> None:
    """Refuse NaN and infinity, showing one input. They are counted from `start`."""
    broken = ~np.isfinite(outputs)
    if broken.any():
        row = int(np.nonzero(broken)[0][0])
        raise OutputError(
            f"The model returned {outputs[row]} for {describe(start + row)}. It must return finite "
            "numbers for every mix of present and absent features."
        )


@dataclass(frozen=True)
class Link:
    """Maps a mean model output to the scale that is explained."""

    function: Callable[[Floats], Any] | None = None
    scale: str | None = None
    is_logit: bool = False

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
            outputs = np.clip(outputs, LOGIT_CLIP, 1 - LOGIT_CLIP)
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

    def outline(self) -> dict[float, str]:
        """Its rounded values at those of some fixed outputs that it takes, to know it again by."""
        values = {}
        for output in _OUTLINED_AT:
            with suppress(Exception):  # whatever the user's function raises outside its domain
                values[output] = f"{self(np.array([output]))[0]:.6g}"
        return values

    def describe(self, context: Context, linked: Floats) -> Context:
        """`context` with this link's scale, and a note if any `linked` value is at the clip."""
        clipped = self.is_logit and bool(np.abs(linked).max() > -logit(2 * LOGIT_CLIP))
        clip = (f"Probabilities were clipped to within {LOGIT_CLIP:g} of 0 and 1.",) * clipped
        return replace(context, scale=self.scale or context.scale, notes=context.notes + clip)
