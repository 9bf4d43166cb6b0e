"""Explain rows with a fitted surrogate: values for all at once, and each graph on demand."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.gbex.explaining.residual import Suspects, large_residual
from gemfix_plugins.gbex.holdout import LowFidelityWarning
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.gbex.model.surrogate import Surrogate
from gemfix_plugins.results import Context, KnownFit, Name, Result, Results, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum
from gemfix_plugins.tabular.rows import Rows

_ROUNDING = 1e-10
_GUESS_NOTE = "The residual is large, and with no model to ask its share in each value is a guess."
_GUESS_WARNING = (
    "GBEx misses some predictions by much, and cannot ask the model which features are behind "
    "that. Those rows' values are a guess, as their context.notes say. Fit to the model itself, "
    "with extra_rows above 0, and pass no predictions."
)


def graph_of(surrogate: Surrogate, positions: Floats, players: Indices) -> tuple[Floats, KnownFit]:
    """One row's node effects and game. An edge within a player joins that player's node."""
    by_column, by_pair = (effects.ravel() for effects in next(surrogate.effects(positions)))
    nodes = _by_player(by_column, players)
    edges: dict[tuple[int, ...], float] = defaultdict(float)
    for pair, effect in zip(players[surrogate.pairs].tolist(), by_pair.tolist(), strict=True):
        if pair[0] == pair[1]:
            nodes[pair[0]] += effect
        else:
            edges[tuple(sorted(pair))] += effect
    return nodes, known_fit(nodes, edges.items())


def known_fit(nodes: Floats, edges: Iterable[tuple[tuple[int, ...], float]]) -> KnownFit:
    """The game with these Möbius coefficients of order one and two."""
    terms = [Term(pair, value) for pair, value in edges]
    singles = np.eye(len(nodes), dtype=bool)
    ends = np.array([term.players for term in terms], np.intp).reshape(-1, 2)
    weights = np.r_[nodes, [term.value for term in terms]]
    game = MobiusSum(np.vstack([singles, singles[ends[:, 0]] | singles[ends[:, 1]]]), weights)
    floor = _ROUNDING * np.abs(weights).max(initial=0)
    listed = [term for term in terms if abs(term.value) > floor]
    return KnownFit(ClosedForm(len(nodes), (game,)), listed)


def share_residual(values: Floats, residual: Floats, fallback: Floats) -> None:
    """Add `residual` to ``(players, rows)`` `values`, in proportion to their sizes.

    Where all are zero, each player's `fallback` weight decides.
    """
    weights = np.abs(values)
    weights[:, ~weights.any(0)] = fallback[:, None] if fallback.any() else 1
    weights *= residual / weights.sum(0)
    values += weights


@dataclass(frozen=True, eq=False)
class _LazyResults(Sequence[Result]):
    fitted: Fitted
    codes: Floats
    players: Indices
    names: tuple[Name, ...]
    context: Context
    stacked: dict[str, Any]
    is_guess: Masks

    def __len__(self) -> int:
        return self.codes.shape[1]

    def __getitem__(self, row: Any) -> Any:
        schema, codes = self.fitted.schema, self.codes[:, [row]]
        positions = schema.locate(codes)
        graphs = [graph_of(out.surrogate, positions, self.players) for out in self.fitted.outputs]
        _, firsts, counts = np.unique(self.players, return_index=True, return_counts=True)
        labels = [
            schema.cell_label(column, codes[column, 0]) if count == 1 else str(name)
            for name, column, count in zip(self.names, firsts, counts, strict=True)
        ]
        fields = {name: all_[row] for name, all_ in self.stacked.items() if all_ is not None}
        fields |= {count: int(fields[count]) for count in ("evaluations", "confirmations")}
        route = "surrogate of the table" + " + residual sampling" * bool(fields["confirmations"])
        notes = self.context.notes + (_GUESS_NOTE,) * bool(self.is_guess[row])
        return Result(
            **fields,
            algorithm="gbex",
            names=self.names,
            labels=tuple(labels),
            context=replace(self.context, route=route, notes=notes),
            node_values=self.fitted.shaped(np.column_stack([nodes for nodes, _ in graphs])),
            fits=tuple(fit for _, fit in graphs),
        )


class Observed(NamedTuple):
    """A model's ``(rows, outputs)``: as values must add up to, and on the scale of the fit.

    If the model can be asked for more, `attribute` is `ResidualSampler.attribute`.
    """

    predictions: Floats
    scores: Floats
    attribute: Callable[[Suspects], tuple[Floats, Indices]] | None = None


def explain_rows(
    fitted: Fitted,
    rows: Rows,
    observed: Observed | None,
    *,
    players: Indices,
    names: tuple[Name, ...],
    base: Floats,
    context: Context,
) -> Results:
    """Results whose values add up to the model's outputs, if those were `observed`."""
    codes, n_rows = fitted.schema.read(rows), len(rows)
    positions = fitted.schema.locate(codes)
    values = np.array(
        [_by_player(out.surrogate.shapley(positions), players) for out in fitted.outputs]
    )
    residuals, spent, is_guess = None, np.zeros(n_rows, int), np.zeros(n_rows, bool)
    if observed is not None:
        totals = values.sum(1).T
        residuals = fitted.shaped(observed.predictions - base - totals)
        errors = observed.scores - [out.surrogate.base for out in fitted.outputs] - totals
        unseen = _by_player(fitted.schema.unseen(codes), players).T > 0
        suspects = Suspects(rows, errors, np.abs(values).sum(1).T, unseen)
        is_large = np.abs(errors) > large_residual(suspects.totals, fitted.rmse)
        if observed.attribute is None:
            is_guess = is_large.any(1)
            shares = unseen[is_guess] / np.maximum(unseen[is_guess].sum(1, keepdims=True), 1)
            values[..., is_guess] += (errors * is_large)[is_guess].T[:, None] * shares.T
        elif len(chosen := np.flatnonzero(is_large.any(1) | unseen.any(1))):
            found, spent[chosen] = observed.attribute(suspects.take(chosen))
            values[..., chosen] += found.T
        for own, rest, out in zip(
            values, (observed.predictions - base).T, fitted.outputs, strict=True
        ):
            share_residual(own, rest - own.sum(0), _by_player(out.node_strengths, players))
    if is_guess.any():
        warnings.warn(_GUESS_WARNING, LowFidelityWarning, stacklevel=3)
    stacked = {
        "values": fitted.shaped(values.T),
        "base_value": fitted.shaped(np.tile(base, (n_rows, 1))),
        "std": None,
        "residual": residuals,
        "fidelity": fitted.shaped(np.tile(fitted.fidelity, (n_rows, 1))),
        "evaluations": np.full(n_rows, int(observed is not None)),
        "confirmations": spent,
    }
    for array in stacked.values():
        if array is not None:
            array.flags.writeable = False
    return Results(_LazyResults(fitted, codes, players, names, context, stacked, is_guess), stacked)


def _by_player(values: Floats | Masks, players: Indices) -> Floats:
    totals = np.zeros((players.max() + 1, *values.shape[1:]))
    for player, row in zip(players, values, strict=True):
        totals[player] += row
    return totals
