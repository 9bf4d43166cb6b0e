"""Results as the state of a saved file, and back. ``docs/files.md`` is the specification.

The keys belong to the format, and so do the names of the fields of `Context`.
"""

import math
from typing import Any

import numpy as np

from gemfix_plugins.results.closed_form import (
    ClosedForm,
    MobiusSum,
    Part,
    PointSum,
    ProductSum,
    SizeSum,
    WaveSum,
)
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.errors import FitErrors
from gemfix_plugins.results.interactions import Fit, KnownFit, Term, errors_of
from gemfix_plugins.results.rows import Row
from gemfix_plugins.results.samples import Recorded
from gemfix_plugins.results.strata_sum import StrataSum
from gemfix_plugins.threads import one_blas_thread

State = dict[str, Any]

# Each array's axes: d players, s coalition sizes, 2 for absent and present, others any length.
_PARTS: dict[str, tuple[type[Part], dict[str, str]]] = {
    "mobius": (MobiusSum, {"terms": "nd", "weights": "n"}),
    "product": (ProductSum, {"anchors": "nd", "factors": "d22", "weights": "n"}),
    "wave": (WaveSum, {"direction": "d", "frequencies": "n", "cosines": "n", "sines": "n"}),
    "size": (SizeSum, {"levels": "s", "curves": "sr", "loadings": "rd"}),
    "point": (PointSum, {"coalitions": "nd", "values": "n"}),
    "strata": (StrataSum, {"anchors": "nw", "players": "gw", "weights": "gn"}),
}
_KINDS = {part_type: kind for kind, (part_type, _) in _PARTS.items()}
_ERROR_ARRAYS = {
    "coalitions": "nd",
    "strengths": "d",
    "slopes": "d",
    "white": "s",
    "importance": "d",
}
_ERROR_EXTRAS = {"noise": "n", "draws": "nr", "pairs": "dd", "shrunk_by": "dd", "unshrunk": "dd"}
_SAMPLE_ARRAYS = {"coalitions": "nd", "outputs": "nk", "noise": "nk", "errors": "nrk"}
_ERROR_NUMBERS = ("unit", "scale", "floor", "residual")
_PER_PLAYER = ("values", "std", "node_values")
_PER_OUTPUT = ("base_value", "fidelity", "residual")
_FACTS = ("evaluations", "confirmations", "exact", "algorithm")
_LISTS = ("names", "labels", "active")


@one_blas_thread()
def result_state(result: State) -> State:
    """From the fields of a `Result`. Terms not yet searched for are found now."""
    keys = (*_PER_PLAYER, *_PER_OUTPUT, *_FACTS, *_LISTS, "converged", "context", "error_draws")
    fits, row = list(map(_fit_state, result["fits"])), _row_state(result.get("row"))
    further = {"row": row, "fits": fits, "recorded": result.get("recorded")}
    return {key: result[key] for key in keys} | further


def result_fields(state: State) -> State:
    """Undoes `result_state`."""
    _require_agreement(state)
    return {
        **{name: state[name] for name in _PER_PLAYER + _PER_OUTPUT + _FACTS},
        **{name: _as_tuple(state[name]) for name in _LISTS},
        "converged": state.get("converged"),
        "error_draws": state.get("error_draws"),
        "context": restore_context(state["context"]),
        "row": _restore_row(state.get("row"), len(state["values"])),
        "fits": tuple(map(_restore_fit, state["fits"])),
        "recorded": _restore_samples(state),
    }


def restore_context(state: State) -> Context:
    require_type(str, state["scale"], state["background"], *state["notes"], *state["outputs"] or ())
    return Context(
        outputs=_as_tuple(state["outputs"]),
        scale=state["scale"],
        background=state["background"],
        notes=tuple(state["notes"]),
        setup_rows=state["setup_rows"],
        route=str(state.get("route", "")),
    )


def require_type(kind: Any, *values: Any) -> None:
    if wrong := [value for value in values if not isinstance(value, kind)]:
        raise TypeError(f"it holds {wrong[0]!r} in place of {kind}")


def _as_tuple(entries: list[Any] | None) -> Any:
    return None if entries is None else tuple(entries)


def _row_state(row: Row | None) -> State | None:
    if row is None:
        return None
    cells = row.cells if row.cells is None or row.cells.dtype != object else row.cells.tolist()
    return {"label": _label(row.label), "index_names": _label(row.index_names), "cells": cells}


def _label(label: Any) -> Any:
    """Any label but a number, or a tuple of labels, becomes its text."""
    if isinstance(label, tuple):
        return list(map(_label, label))
    return label if label is None or isinstance(label, int | float | np.integer) else str(label)


def _restore_row(state: State | None, n_players: int) -> Row | None:
    if state is None:
        return None
    label, cells = state["label"], state["cells"]
    if cells is not None:
        require_type(float | str, *cells)
        cells = np.array(cells, object if isinstance(cells, list) else float).reshape(n_players)
    label = tuple(label) if isinstance(label, list) else label
    return Row(label, tuple(state["index_names"]), cells)


def _restore_samples(state: State) -> Recorded | None:
    if (saved := state.get("recorded")) is None:
        return None
    arrays = {name: axes for name, axes in _SAMPLE_ARRAYS.items() if saved[name] is not None}
    n_players = len(state["values"] if state["active"] is None else state["active"])
    recorded = Recorded(**_checked(saved, arrays, n_players))
    if recorded.coalitions.dtype != bool or recorded.outputs.shape[1] != np.size(
        state["base_value"]
    ):
        raise ValueError("the samples do not match the values")
    return recorded


def _fit_state(fit: Fit) -> State:
    return {
        "n_players": fit.game.n_players,
        "parts": [_part_state(part) for part in fit.game.parts],
        "terms": list(map(list, fit.terms)),
        "errors": errors_of(fit),
    }


def _restore_fit(state: State) -> KnownFit:
    n_players = state["n_players"]
    parts = tuple(_restore_part(part, n_players) for part in state["parts"])
    terms = [
        Term(tuple(players), float(value), float(std)) for players, value, std in state["terms"]
    ]
    if not all(player in range(n_players) for term in terms for player in term.players):
        raise ValueError("a term has an unknown player")
    return KnownFit(
        ClosedForm(n_players, parts), terms, _restore_errors(state.get("errors"), n_players)
    )


def _restore_errors(state: State | None, n_players: int) -> FitErrors | None:
    if state is None:
        return None
    extras = {name: axes for name, axes in _ERROR_EXTRAS.items() if state[name].size}  # or unused
    arrays = _checked(state, _ERROR_ARRAYS | extras, n_players)
    numbers: State = {name: float(state[name]) for name in _ERROR_NUMBERS}
    return FitErrors(**arrays, **numbers)


def _part_state(part: Part) -> State:
    if type(part) not in _KINDS:
        raise TypeError(f"Cannot save a {type(part).__name__}. Use results.closed_form's parts.")
    return {"kind": _KINDS[type(part)], **vars(part)}


def _restore_part(state: State, n_players: int) -> Part:
    part_type, arrays = _PARTS[state["kind"]]
    fields = _checked(state, arrays, n_players)
    if part_type is StrataSum:
        players, unlike = fields["players"], float(state["unlike"])
        if players.dtype.kind != "i" or not np.all((players >= 0) & (players < n_players)):
            raise ValueError("a stratum has an unknown player")
        fields |= {"unlike": unlike, "scale": float(state["scale"]), "n_players": n_players}
    return part_type(**fields)


def _checked(state: State, arrays: dict[str, str], n_players: int) -> State:
    lengths = {"d": n_players, "s": n_players + 1, "2": 2}
    for name, axes in arrays.items():
        for axis, length in zip(axes, state[name].shape, strict=True):
            if lengths.setdefault(axis, length) != length:
                raise ValueError(f"the {name} have the wrong shape")
    return {name: state[name] for name in arrays}


def _require_agreement(state: State) -> None:
    """Refuse now what would otherwise fail, or mislead, on first use."""
    shape, names, labels = state["values"].shape, state["names"], state["labels"]
    draws = state.get("error_draws")
    players, n_outputs = range(shape[0]), math.prod(shape[1:])
    covered = players if state["active"] is None else state["active"]
    require_type(Name, state["algorithm"], state["evaluations"], state["exact"], *names)
    agrees = {
        "names": len(names) == len(set(names)) == len(players),
        "labels": labels is None or len(labels) == len(players),
        **{key: state[key] is None or state[key].shape == shape for key in _PER_PLAYER},
        "error_draws": draws is None or draws.shape == (shape[0], 16, *shape[1:]),
        "base_value": state["base_value"] is not None,
        "outputs": all(np.shape(state[key]) in ((), shape[1:]) for key in _PER_OUTPUT),
        "active": all(player in players for player in covered),
        "fits": [fit["n_players"] for fit in state["fits"]] in ([], [len(covered)] * n_outputs),
    }
    if wrong := [name for name, right in agrees.items() if not right]:
        raise ValueError(f"the fields {wrong} do not match the values")
