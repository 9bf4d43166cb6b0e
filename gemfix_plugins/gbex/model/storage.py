"""A fitted GBEx as plain state; ``docs/files.md`` gives the layout."""

from dataclasses import fields
from typing import Any, get_args

import numpy as np

from gemfix_plugins.gbex.features.cells import Unit
from gemfix_plugins.gbex.features.columns import Categorical, Column, Ordered
from gemfix_plugins.gbex.model.fitted import Fitted, Output, Schema
from gemfix_plugins.gbex.model.surrogate import Surrogate
from gemfix_plugins.results import Name
from gemfix_plugins.results.storage import State, require_type, restore_context


def state_of(settings: dict[str, Any], fitted: Fitted) -> State:
    columns = [
        {field.name: getattr(column, field.name) for field in fields(column)}
        | {"kind": "scale" if isinstance(column, Ordered) else "levels"}
        for column in fitted.schema.columns
    ]
    return vars(fitted) | {
        "settings": settings,
        "schema": vars(fitted.schema) | {"columns": columns},
    }


def restore_fitted(state: State) -> Fitted:
    schema = state["schema"]
    columns = [_restore_column(**column) for column in schema["columns"]]
    scales = [
        np.linalg.norm(np.r_[o["node_strengths"], o["edge_strengths"]]) for o in state["outputs"]
    ]
    parts: State = {
        "schema": Schema(tuple(schema["names"]), schema["by_name"], columns),
        "outputs": [
            Output(**output | {"surrogate": Surrogate(**output["surrogate"])})
            for output in state["outputs"]
        ],
        "rmse": state.get("rmse", np.sqrt(np.nan_to_num(1 - state["fidelity"], nan=1)) * scales),
        "cell_rows": state.get("cell_rows", {}),
        "context": restore_context(state["context"]),
    }
    fitted = Fitted(**{field.name: (state | parts)[field.name] for field in fields(Fitted)})
    _require_agreement(fitted)
    return fitted


def _restore_column(kind: str, **state: Any) -> Column:
    if kind == "levels":
        return Categorical(**state)
    if kind != "scale" or state["unit"] not in get_args(Unit):
        raise ValueError("a column is of an unknown kind")
    require_type(np.ndarray, state["knots"], state["edges"])
    return Ordered(**state)


def _require_agreement(fitted: Fitted) -> None:
    """Look-ups do not check their bounds, so arrays of the wrong size would give wrong numbers."""
    require_type(Name, fitted.n_rows, *fitted.schema.names)
    shapes = [(column.size,) for column in fitted.schema.columns]
    agrees = len(fitted.schema.names) == len(shapes) and len(fitted.outputs) > 0
    agrees &= fitted.fidelity.shape == fitted.rmse.shape == (len(fitted.outputs),)
    for output in fitted.outputs:
        surrogate = output.surrogate
        require_type(float, surrogate.base)
        for arrays in (surrogate.nodes, surrogate.grids, fitted.masses):
            agrees &= [array.shape for array in arrays] == shapes
        sides = np.array([grid.max() + 1 for grid in surrogate.grids])[surrogate.pairs]
        agrees &= [list(table.shape) for table in surrogate.tables] == sides.tolist()
        strengths = output.node_strengths.shape + output.edge_strengths.shape
        agrees &= strengths == (len(shapes), len(sides))
    if not agrees:
        raise ValueError("its arrays do not fit its columns")
