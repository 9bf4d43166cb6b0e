"""Turn solved games into shap's explanations."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.problem import Problem
from gemfix_plugins.results import Result, Results
from gemfix_plugins.tabular.problem import TableProblem
from gemfix_shap.explanation import InteractionExplanation
from gemfix_shap.layout import Layout, bounds, pack


def assemble(
    problem: Problem,
    results: Results,
    layouts: list[Layout],
    index: pd.Index | None,
    *,
    main_effects: bool,
    error_bounds: bool,
    seed: int,
) -> list[InteractionExplanation]:
    """One explanation per argument of the model. As in shap, a lone output has no axis."""
    tabular = layouts[0].is_table

    def read(field: str) -> Any:
        if tabular:
            return results.stacked(field)
        column = [getattr(result, field) for result in results]
        return None if column[0] is None else column

    numbers = {"values": read("values"), "error_std": read("std")}
    if main_effects:
        effects, counted = zip(*_measure_alone(problem, results, seed), strict=True)
        numbers["main_effects"] = np.array(effects) if tabular else effects
        results = Results(counted)
    base_values = np.array(read("base_value")) if tabular else pack(read("base_value"))
    lone = base_values.shape[1:] == (1,)
    base_values = base_values[:, 0] if lone else base_values
    # A table's rows all explain the same outputs.
    alike = [results[0]] if isinstance(problem, TableProblem) else results

    results = results.with_rows(_rows(layouts, index, len(results)))

    explanations = []
    for layout in layouts:
        arrays = {
            name: layout.arrange(_without_last_axis(given) if lone else given)
            for name, given in numbers.items()
            if given is not None
        }
        if error_bounds and "error_std" in arrays:
            arrays |= bounds(arrays["values"], arrays["error_std"])
        fields = _fields(layout, arrays, base_values, alike)
        explanations.append(InteractionExplanation.build(results, fields, whole=len(layouts) == 1))
    return explanations


def _rows(layouts: list[Layout], index: pd.Index | None, count: int) -> pd.DataFrame:
    """The rows' index, and their cells if they are a table's."""
    layout, *others = layouts
    cells = layout.data if layout.display_data is None else layout.display_data
    is_flat = layout.is_table and not others and cells is not None and cells.ndim == 2
    return pd.DataFrame(cells if is_flat else np.empty((count, 0)), index, copy=False)


def _fields(
    layout: Layout, arrays: dict[str, Any], base_values: np.ndarray, results: Sequence[Result]
) -> dict[str, tuple[Any, list[int]]]:
    """Every array of an explanation, with the axes that it follows."""
    count, cells = len(base_values), list(range(1 + layout.players[0].ndim))
    outputs = [len(cells)] if np.ndim(base_values[0]) else []
    if base_values.dtype == object:
        output_index: Any = pack([np.arange(len(row)) for row in base_values])
    else:
        output_index = np.broadcast_to(np.arange(base_values[0].size), (count, base_values[0].size))
        output_index = output_index.reshape(base_values.shape)
    names = layout.feature_names
    return {name: (array, cells + outputs) for name, array in arrays.items()} | {
        "base_values": (base_values, [0, *outputs]),
        "data": (layout.data, cells),
        "display_data": (layout.display_data, cells),
        "feature_names": (names, [0, 1] if names and isinstance(names[0], list) else [1]),
        "output_names": _output_names(results, outputs),
        "instance_names": (layout.instance_names, [0]),
        "clustering": (layout.clustering, [0]),
        "row_index": (np.arange(count), [0]),
        "player_index": (layout.players, cells),
        "output_index": (output_index, [0, *outputs]),
    }


def _output_names(results: Sequence[Result], axes: list[int]) -> tuple[Any, list[int]]:
    names = [
        result.context.outputs or tuple(f"Output {k}" for k in range(result.n_outputs))
        for result in results
    ]
    if len(set(names)) > 1:
        return pack([np.array(own if axes else own[0]) for own in names]), [0, *axes]
    if axes:
        return names[0], axes
    return (None if results[0].context.outputs is None else names[0][0]), []


def _without_last_axis(numbers: Any) -> Any:
    return numbers[..., 0] if isinstance(numbers, np.ndarray) else [row[..., 0] for row in numbers]


def _measure_alone(
    problem: Problem, results: Results, seed: int
) -> Iterator[tuple[Floats, Result]]:
    """Each player's effect with all others absent, and each result with that cost counted."""

    def singletons(game: Game) -> Masks:
        """The empty coalition comes first."""
        players.append(active := np.flatnonzero(game.active))
        return np.r_[-1, active][:, None] == np.arange(game.n_players)

    players: list[Indices] = []
    for outputs, active, result in zip(
        problem.evaluate(singletons, seed), players, results, strict=True
    ):
        effects = np.zeros((result.n_players, outputs.shape[1]))
        effects[active] = outputs[1:] - outputs[0]
        counted = replace(result, confirmations=result.confirmations + len(outputs))
        yield effects.reshape(result.values.shape), counted
