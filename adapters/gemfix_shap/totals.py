"""Sum an explanation over its outputs, whatever rows and features are left of it."""

from typing import Any

import numpy as np

from gemfix_plugins.results import Results
from gemfix_shap.layout import bounds, pack

_WITHOUT_OUTPUTS = ("data", "display_data", "feature_names", "instance_names", "clustering")


def total_of(e: Any) -> Any:
    """`e` is an `InteractionExplanation` with an axis for outputs."""
    row_axes, cell_axes = e._axes("row_index"), e._axes("player_index")
    rows = [int(row) for row in e._by_row("row_index")]
    results = [e._source()[row] for row in rows]
    for result, outputs in zip(results, e._by_row("output_index"), strict=True):
        if sorted(np.ravel(outputs).tolist()) != list(range(result.n_outputs)):
            raise ValueError(
                "total() sums all the outputs that were explained. To sum some, choose them in "
                "the call: explainer(inputs, outputs=[0, 1]).total()."
            )
    totals = [result.total() for result in results]
    cells = [np.asarray(own, np.intp) for own in e._by_row("player_index")]
    every = cells if e._all_cells is None else [e._all_cells[row] for row in rows]

    def laid_out(by_row: list[Any]) -> Any:
        return pack(by_row) if row_axes else by_row[0]

    def by_cell(field: str) -> Any:
        """The cells of one player share its number equally."""
        numbers = [getattr(total, field) for total in totals]
        each = zip(numbers, cells, every, strict=True)
        return laid_out([own[at] / np.bincount(np.ravel(whole))[at] for own, at, whole in each])

    arrays = {"values": by_cell("values")}
    if totals[0].std is not None:
        arrays["error_std"] = by_cell("std")
    if e.lower_bounds is not None:
        arrays |= bounds(arrays["values"], arrays["error_std"])
    if e.main_effects is not None:
        arrays["main_effects"] = laid_out([np.sum(own, -1) for own in e._by_row("main_effects")])
    fields = {name: (array, cell_axes) for name, array in arrays.items()}
    fields |= {name: (getattr(e._s, name), e._axes(name)) for name in _WITHOUT_OUTPUTS}
    fields |= {
        "base_values": (laid_out([np.float64(total.base_value) for total in totals]), row_axes),
        "output_names": ("total", []),
        "player_index": (e._s.player_index, cell_axes),
        "row_index": (laid_out(list(range(len(rows)))), row_axes),
        "output_index": (laid_out([0] * len(rows)), row_axes),
    }
    summed = type(e).build(Results(totals), fields, whole=False)
    summed._all_cells = None if e._all_cells is None else every
    summed.op_history, summed.compute_time = list(e.op_history), e.compute_time
    return summed
