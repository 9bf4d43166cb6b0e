"""Classifiers are fitted on the log-odds scale."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, log_expit, softmax

from gemfix_plugins.arrays import Floats
from gemfix_plugins.games import Link
from gemfix_plugins.results import Context

_MAX_MARGIN = 0.01
_LOGGED_ROUNDING = 0.025  # logs often keep two or three decimals


def are_class_probabilities(outputs: Floats) -> bool:
    """Whether each row of outputs shares a total of one among several classes."""
    several = outputs.ndim == 2 and outputs.shape[1] > 1
    within = several and outputs.min() >= 0 and outputs.max() <= 1 + 1e-6
    return within and np.allclose(outputs.sum(1), 1, atol=_LOGGED_ROUNDING)


def certainty_margin(probabilities: Floats) -> float:
    """How far to move exact zeros and ones: just past the surest other answer.

    Forests often give them, and at ±35 they would outweigh every other row.
    """
    tails = np.minimum(probabilities, 1 - probabilities)
    return float(min(tails[tails > 0].min(initial=1) / 2, _MAX_MARGIN))


def describe(context: Context, probabilities: Floats, margin: float | None) -> Context:
    """`context` on the scale of the fit, with a note if `on_scale` moves any of these."""
    if margin is None:
        return context
    moved = f"Probabilities of exactly 0 and 1 were moved inwards by {margin:.2g}."
    notes = (moved,) * bool(np.isin(probabilities, (0, 1)).any())
    return replace(context, scale="log-odds", notes=context.notes + notes)


def on_scale(outputs: Floats, margin: float | None) -> Floats:
    """Log-odds if there is a `margin`, else the outputs as they are."""
    if margin is None:
        return outputs
    return Link.logit()(np.select([outputs == 0, outputs == 1], [margin, 1 - margin], outputs))


def to_probabilities(log_odds: Floats, *, exclusive: bool) -> Floats:
    return softmax(log_expit(log_odds), axis=1) if exclusive else expit(log_odds)
