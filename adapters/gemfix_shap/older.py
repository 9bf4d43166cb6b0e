"""The methods of shap's older explainers, which give values without an explanation."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from gemfix_plugins.tabular.rows import as_rows
from gemfix_shap.inputs import read_inputs
from gemfix_shap.several import are_tables
from gemfix_shap.tables import as_conditional, background_of, is_table


class OlderMethods:
    """For an explainer that is called on its inputs."""

    __call__: Callable[..., Any]

    def shap_values(
        self,
        X: Any,
        nsamples: int | Literal["auto"] = "auto",
        *,
        npermutations: int | None = None,
        **options: Any,
    ) -> Any:
        """The values alone, as shap's older explainers give them. Sets ``expected_value``.

        `nsamples` is the budget, or `npermutations` times the number of features is.
        """
        if np.ndim(nsamples):  # TreeExplainer has the labels here
            options["y"], nsamples = nsamples, "auto"
        (batch, *_), single, _ = read_inputs(as_conditional(self._masker) or self._masker, (X,))
        if npermutations is not None:  # the evaluations that shap gives its Permutation explainer
            nsamples = npermutations * as_rows(batch).n_columns
        options.setdefault("max_evals", nsamples)
        found = self(X, **options)
        first = found[0] if isinstance(found, list) else found
        is_shared = not single and self.model_output != "log_loss"
        self.expected_value = first.base_values[0] if is_shared else first.base_values
        return [e.values for e in found] if isinstance(found, list) else found.values

    def explain(self, row: Any, **options: Any) -> Any:
        """One row's values, as ``KernelExplainer`` gives them."""
        values = self.shap_values(row, **options)
        return values if read_inputs(self._masker, (row,)).single else values[0]

    def __getattr__(self, name: str) -> Any:
        """Until `shap_values` sets it, ``expected_value`` is a background's mean output."""
        if name != "expected_value" or not is_table(self._masker) or are_tables(self._masker):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if self.model_output == "log_loss":
            raise AttributeError("The expected loss differs by label. Read e.base_values.")
        background = background_of(self._masker)
        at = 0 if background.weights is None else int(background.weights.argmax())
        row = as_rows(background.data).take([at]).data
        return self(row, max_evals=2, silent=True).base_values[0]
