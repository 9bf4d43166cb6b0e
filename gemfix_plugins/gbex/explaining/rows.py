"""Explain rows with a fitted surrogate: values for all at once, and each graph on demand."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.gbex.model.surrogate import Surrogate
from gemfix_plugins.results import Context, KnownFit, Name, Result, Results, Term
from gemfix_plugins.results.closed_form import ClosedForm, MobiusSum

_ROUNDING = 1e-10
_USUAL_ERRORS = 3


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

    def __len__(self) -> int:
        return self.codes.shape[1]

    def __getitem__(self, row: Any) -> Any:
        schema, codes = self.fitted.schema, self.codes[:, [row]]
        positions = schema.locate(codes)
        graphs = [graph_of(out.surrogate, positions, self.players) for out in self.fitted.outputs]
        _, firsts, counts = np.unique(self.players, return_index=True, return_counts=True)
        labels = [
            schema.label(column, codes[column, 0]) if count == 1 else str(name)
            for name, column, count in zip(self.names, firsts, counts, strict=True)
        ]
        fields = {name: all_[row] for name, all_ in self.stacked.items() if all_ is not None}
        fields["evaluations"] = int(fields["evaluations"])
        return Result(
            **fields,
            algorithm="gbex",
            names=self.names,
            labels=tuple(labels),
            context=self.context,
            node_values=self.fitted.shaped(np.column_stack([nodes for nodes, _ in graphs])),
            fits=tuple(fit for _, fit in graphs),
        )


def explain_rows(
    fitted: Fitted,
    codes: Floats,
    actual: Floats | None,
    *,
    players: Indices,
    names: tuple[Name, ...],
    base: Floats,
    context: Context,
) -> Results:
    """Results whose values add up to the model's `actual` outputs, if those are known."""
    positions, n_rows = fitted.schema.locate(codes), codes.shape[1]
    values = np.empty((len(fitted.outputs), len(names), n_rows))
    residuals = np.zeros((n_rows, len(fitted.outputs)))
    unseen = fitted.schema.unseen(codes)
    novel = unseen.any(0)
    blame = _by_player(unseen[:, novel] / unseen[:, novel].sum(0), players)
    for at, output in enumerate(fitted.outputs):
        values[at] = _by_player(output.surrogate.shapley(positions), players)
        if actual is not None:
            residuals[:, at] = actual[:, at] - base[at] - values[at].sum(0)
            errors = residuals[:, at] + base[at] - output.surrogate.base
            excess = novel * _excess(errors, fitted, at)
            strengths = _by_player(output.node_strengths, players)
            share_residual(values[at], residuals[:, at] - excess, strengths)
            values[at][:, novel] += excess[novel] * blame
    stacked = {
        "values": fitted.shaped(values.T),
        "base_value": fitted.shaped(np.tile(base, (n_rows, 1))),
        "std": None,
        "residual": None if actual is None else fitted.shaped(residuals),
        "fidelity": fitted.shaped(np.tile(fitted.fidelity, (n_rows, 1))),
        "evaluations": np.full(n_rows, int(actual is not None)),
    }
    for array in stacked.values():
        if array is not None:
            array.flags.writeable = False
    return Results(_LazyResults(fitted, codes, players, names, context, stacked), stacked)


def _excess(errors: Floats, fitted: Fitted, output: int) -> Floats:
    """How far errors go beyond the surrogate's usual ones, as cells that it never met make them."""
    fit, unexplained = fitted.outputs[output], np.nan_to_num(1 - fitted.fidelity[output], nan=1)
    spread = np.linalg.norm(np.r_[fit.node_strengths, fit.edge_strengths])
    usual = _USUAL_ERRORS * spread * np.sqrt(unexplained)
    return errors - errors.clip(-usual, usual)


def _by_player(values: Floats, players: Indices) -> Floats:
    totals = np.zeros((players.max() + 1, *values.shape[1:]))
    for player, row in zip(players, values, strict=True):
        totals[player] += row
    return totals
