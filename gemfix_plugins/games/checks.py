"""Check, for every host, that a game is about the user's model and the user's example."""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gemfix_plugins.agreement import agree
from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.games.imputer import Imputer
from gemfix_plugins.games.model import Model
from gemfix_plugins.games.outputs import OutputError, require_finite

DEPENDS_ON_BATCH = "answers differently in a batch"
REPEATS_FOR_NOISE, _CALLS_FOR_NOISE = 32, 8
_OTHER_COMPANIES = 3
_IDENTICAL = 1e-6  # as a share of the range: sums in another order differ by less
_EPSILONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10}

Ask = Callable[[Model, Indices], Floats]
"""A model's ``(n, outputs)`` for some of a game's probes: 0 is the full coalition, 1 the empty."""


class Probes(NamedTuple):
    """Some coalitions, each in a batch so many times; then so many background rows as they are."""

    n_coalitions: int
    copies: int
    n_rows: int


class NoisyModelWarning(UserWarning):
    """The model gives different outputs for the same input."""


class BatchDependenceError(ValueError):
    """An answer changed with the rest of its batch, although no probe had shown that."""


@dataclass(frozen=True, eq=False)
class Behaviour:
    """What the checks found out about a model on one example.

    Attributes
    ----------
    model
        With its outputs chosen, and one input per call if batches are not safe.
    prediction
        Its answer for the untouched example alone, as ``(1,)`` or ``(1, outputs)``.
    repeats
        For a random model, ``(probes, repeats, outputs)``.
    rounding
        For a model of half precision, the standard deviation of its rounding errors.
    n_inputs
        What the checks cost, beyond the prediction.
    """

    model: Model
    prediction: Floats
    repeats: Floats | None = None
    rounding: Floats | None = None
    n_inputs: int = 0
    notes: tuple[str, ...] = ()

    @property
    def is_regular(self) -> bool:
        return self.repeats is None and self.rounding is None and not self.notes

    @property
    def noise(self) -> Floats | None:
        """The standard deviation of each output for one input, before any link."""
        return self.rounding if self.repeats is None else self.repeats.std(1, ddof=1).max(0)


def epsilon_of(numbers: Any) -> float:
    """The machine epsilon of an array or tensor in half precision, and zero for any other."""
    return _EPSILONS.get(str(getattr(numbers, "dtype", "")).removeprefix("torch."), 0.0)


def _epsilon_shown_by(outputs: Floats) -> float:
    """Of outputs that were widened from half precision: they fill its digits at several scales."""
    fractions, exponents = np.frexp(outputs)
    for epsilon in _EPSILONS.values():
        last_digits = fractions * 2 / epsilon % 2
        if (last_digits % 1 == 0).all() and (outputs % 1).any():
            return epsilon * (len(np.unique(exponents[last_digits == 1])) > 1)
    return 0.0


def predict_alone(model: Model, untouched: Any) -> Behaviour:
    try:
        returned = model.function(copy.deepcopy(untouched))  # some models edit their input
    except Exception as error:
        error.add_note("The model got the example alone, in a batch of one. It must take that.")
        raise
    everything = model.read(returned, 1)
    model = replace(model.choose(everything), precision=max(model.precision, epsilon_of(returned)))
    prediction = model.keep(everything)
    require_finite(prediction, lambda _: "the example itself")
    return Behaviour(model, prediction)


def predict_together(model: Model, untouched: Any, count: int) -> list[Behaviour] | None:
    """`predict_alone` for so many examples, if a probed model takes them at once."""
    if count > (model.rows_per_call or count):
        return None
    outputs = model.keep(model.read(model.function(copy.deepcopy(untouched)), count))
    return [Behaviour(model, own[None]) for own in outputs] if np.isfinite(outputs).all() else None


def probe(found: Behaviour, ask: Ask, probes: Probes, imputer: Imputer) -> Behaviour:
    """Compare some imputed inputs alone and in one batch."""
    counts: list[int] = []
    batched = replace(found.model, on_call=counts.append)
    single, lone = replace(batched, rows_per_call=1), np.arange(probes.n_coalitions)
    try:
        full = ask(single, lone[:1])
    except Exception as error:
        error.add_note(f"The model takes the example, but not its imputed copy. {imputer.advice}")
        raise
    alone = np.vstack([full, ask(single, lone[1:])]) if len(lone) > 1 else full

    tiled, rows = np.tile(lone, probes.copies), len(lone) + np.arange(probes.n_rows)
    reason = None
    try:
        together = ask(batched, np.r_[tiled, rows])
    except OutputError:
        raise
    except Exception as error:
        # A function for Captum's KernelShap, or a language model without a pad token, may fail.
        batched, tiled, reason = single, lone, f"fails on a batch ({type(error).__name__})"
        together = ask(single, np.r_[tiled, rows])
    precision = batched.precision or _epsilon_shown_by(together)
    rounding = precision / 2 * np.abs(together).max(0) if precision else None

    expected, noisiest = together.copy(), lone[:2]
    expected[: len(tiled)] = alone[tiled]
    if len(rows):
        changed = _most_changed(partial(ask, batched), rows, together[len(tiled) :])
        expected[len(tiled) + changed] = ask(single, rows[[changed]])[0]
        noisiest = np.r_[noisiest, rows[changed]]

    repeats = None
    if not agree(expected, together, noise=rounding, share=_IDENTICAL):
        again = ask(batched, np.r_[tiled, rows])
        if not agree(together, again, noise=rounding, share=_IDENTICAL):
            # In several calls, since a model may draw once for a whole batch.
            some = np.tile(noisiest, REPEATS_FOR_NOISE // _CALLS_FOR_NOISE)
            repeats = np.vstack([ask(batched, some) for _ in range(_CALLS_FOR_NOISE)])
            repeats = repeats.reshape(REPEATS_FOR_NOISE, -1, alone.shape[1]).swapaxes(0, 1).copy()
            warnings.warn(
                "The model gives different outputs for the same input. If it is a network with "
                "dropout, call model.eval() first. The error bars include this noise.",
                NoisyModelWarning,
                stacklevel=2,
            )
        elif not agree(expected, together, noise=rounding):
            reason = DEPENDS_ON_BATCH
    found = replace(found, repeats=repeats, rounding=rounding, n_inputs=sum(counts))

    prediction = found.prediction.reshape(1, -1)
    if not agree(full, prediction, among=alone, noise=found.noise):
        raise ValueError(
            f"The model gives {prediction[0]} for the example itself, but {full[0]} for its "
            f"imputed copy with every feature present. {imputer.advice}"
        )
    return one_at_a_time(found, reason, imputer) if reason else found


def _most_changed(ask: Callable[[Indices], Floats], rows: Indices, outputs: Floats) -> int:
    """The background row whose outputs move most in other company, as a gap or an outlier may."""
    order = np.argsort(outputs[:, 0], kind="stable")
    parts = np.array_split(rows[order], min(_OTHER_COMPANIES, len(rows)))
    changes = np.abs(np.vstack(list(map(ask, parts))) - outputs[order])
    return int(order[(changes / (np.ptp(outputs, axis=0) + 1e-300)).max(1).argmax()])


def one_at_a_time(found: Behaviour, reason: str, imputer: Imputer) -> Behaviour:
    if imputer.rows_per_input > 1:
        raise ValueError(
            f"The model {reason}, and the masker gives it batches. Make each output depend on its "
            "own row alone, or pass the background itself in place of the masker."
        )
    note = f"The model {reason}, so it got one input per call."
    if imputer.n_draws > 1:
        warnings.warn(f"{note} That is slow: make each row's output its own.", stacklevel=2)
    return replace(found, model=found.model.unbatched(), notes=(note,))
