"""Results as the state of a saved file, and back. ``docs/files.md`` is the specification.

The names here belong to the format. They stay as they are when a class or an attribute is renamed.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from gemfix_plugins.files import Location
from gemfix_plugins.results import archive
from gemfix_plugins.results.closed_form import (
    ClosedForm,
    MobiusSum,
    Part,
    PointSum,
    ProductSum,
    SizeSum,
    WaveSum,
)
from gemfix_plugins.results.collection import Results
from gemfix_plugins.results.context import Context, Name
from gemfix_plugins.results.interactions import Fit, KnownFit, Term
from gemfix_plugins.results.result import Result
from gemfix_plugins.threads import one_blas_thread

State = dict[str, Any]

# Each array's axes: d players, s coalition sizes, 2 for absent and present, n and r any length.
_PARTS: dict[str, tuple[type[Part], dict[str, str]]] = {
    "mobius": (MobiusSum, {"terms": "nd", "weights": "n"}),
    "product": (ProductSum, {"anchors": "nd", "factors": "d22", "weights": "n"}),
    "wave": (WaveSum, {"direction": "d", "frequencies": "n", "cosines": "n", "sines": "n"}),
    "size": (SizeSum, {"levels": "s", "curves": "sr", "loadings": "rd"}),
    "point": (PointSum, {"coalitions": "nd", "values": "n"}),
}
_PER_PLAYER = ("values", "std", "node_values")
_PER_OUTPUT = ("base_value", "fidelity", "residual")
_FACTS = ("evaluations", "confirmations", "exact", "algorithm")
_LISTS = ("names", "labels", "active")


def save(saved: Result | Results, path: Location) -> None:
    """Write one result or many. Terms not yet searched for are found now."""
    with one_blas_thread():
        if isinstance(saved, Result):
            archive.write(path, "result", result_state(saved))
        else:
            archive.write(path, "results", {"rows": map(result_state, saved)})


def result_state(result: Result) -> State:
    state = {name: getattr(result, name) for name in _PER_PLAYER + _PER_OUTPUT + _FACTS + _LISTS}
    fits = [_fit_state(fit) for fit in result.fits]
    context = context_state(result.context)
    return state | {"converged": result.converged, "context": context, "fits": fits}


def restore_result(state: State) -> Result:
    result = Result(
        **{name: state[name] for name in _PER_PLAYER + _PER_OUTPUT + _FACTS},
        **{name: _as_tuple(state[name]) for name in _LISTS},
        converged=state.get("converged"),
        context=restore_context(state["context"]),
        fits=tuple(_restore_fit(fit) for fit in state["fits"]),
    )
    _require_agreement(result)
    return result


def restore_results(state: State) -> Results:
    return Results([restore_result(row) for row in state["rows"]])


def context_state(context: Context) -> State:
    return {
        "outputs": context.outputs,
        "scale": context.scale,
        "background": context.background,
        "notes": context.notes,
        "setup_rows": context.setup_rows,
        "route": context.route,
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


def _fit_state(fit: Fit) -> State:
    return {
        "n_players": fit.game.n_players,
        "parts": [_part_state(part) for part in fit.game.parts],
        "terms": [[players, value, std] for players, value, std in fit.terms],
    }


def _restore_fit(state: State) -> KnownFit:
    n_players = state["n_players"]
    parts = tuple(_restore_part(part, n_players) for part in state["parts"])
    terms = [
        Term(tuple(players), float(value), float(std)) for players, value, std in state["terms"]
    ]
    if not all(player in range(n_players) for term in terms for player in term.players):
        raise ValueError("a term has an unknown player")
    return KnownFit(ClosedForm(n_players, parts), terms)


def _part_state(part: Part) -> State:
    for kind, (part_type, arrays) in _PARTS.items():
        if isinstance(part, part_type):
            numbers = (getattr(part, field.name) for field in fields(part))
            return {"kind": kind} | dict(zip(arrays, numbers, strict=True))
    raise TypeError(f"Cannot save a {type(part).__name__}. Use the parts of results.closed_form.")


def _restore_part(state: State, n_players: int) -> Part:
    part_type, arrays = _PARTS[state["kind"]]
    lengths = {"d": n_players, "s": n_players + 1, "2": 2}
    for name, axes in arrays.items():
        for axis, length in zip(axes, state[name].shape, strict=True):
            if lengths.setdefault(axis, length) != length:
                raise ValueError(f"the {name} of a fitted game have the wrong shape")
    return part_type(*(state[name] for name in arrays))


def _require_agreement(result: Result) -> None:
    """Refuse now what would otherwise fail, or mislead, on first use."""
    shape, players = result.values.shape, range(result.n_players)
    covered = players if result.active is None else result.active
    require_type(Name, result.algorithm, result.evaluations, result.exact, *result.names)
    numbers = (result.base_value, result.fidelity, result.residual)
    agrees = {
        "names": len(result.names) == len(set(result.names)) == len(players),
        "labels": result.labels is None or len(result.labels) == len(players),
        "std": result.std is None or result.std.shape == shape,
        "node_values": result.node_values is None or result.node_values.shape == shape,
        "base_value": result.base_value is not None,
        "outputs": all(n is None or np.shape(n) in ((), shape[1:]) for n in numbers),
        "active": all(player in players for player in covered),
        "fits": [fit.game.n_players for fit in result.fits]
        in ([], [len(covered)] * result.n_outputs),
    }
    if wrong := [name for name, right in agrees.items() if not right]:
        raise ValueError(f"the fields {wrong} do not match the values")
