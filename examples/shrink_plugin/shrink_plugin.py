"""A removal rule in a package of its own: an absent feature keeps half of its value."""

from typing import Any

import numpy as np

import gemfix_plugins as gf


class Shrink(gf.Imputer):
    """Pass it as shap's masker, as Captum's ``background``, or as ``imputer`` for lime."""

    def impute(self, example: np.ndarray, coalitions: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return np.where(coalitions, example, example / 2)


@gf.hookimpl
def gemfix_imputer(host: str, remover: Any) -> gf.Imputer | None:
    """Also takes over those of lime's explainers that have ``shrinks = True``."""
    return Shrink() if host == "lime" and getattr(remover, "shrinks", False) else None
