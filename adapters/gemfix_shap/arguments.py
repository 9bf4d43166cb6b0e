"""The model and the masker as the constructor gets them, and the settings that fit them."""

from typing import Any

import shap

from gemfix_plugins.games import Imputer
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_shap.language import is_language_model, text_masker_for
from gemfix_shap.tables import is_table


class _Wrapping(shap.Explainer):
    """shap's own wrapping of tokenizers, pipelines and language models, with no algorithm."""


def wrapped(model: Any, masker: Any) -> tuple[Any, Any]:
    """A tokenizer becomes a masker, and one of shap's language models gets its targets."""
    if is_table(masker) or isinstance(masker, shap.maskers.Impute):
        return model, masker
    masker = text_masker_for(model, masker)
    if is_language_model(model, masker) and not isinstance(model, shap.models.Model):
        return model, masker
    wrapping = _Wrapping(model, masker)
    return wrapping.model, wrapping.masker


def require_fitting(masker: Any, segments: Any, groups: Any = None, mask_token: Any = None) -> None:
    is_image, is_text = (getattr(masker, f"{kind}_data", False) for kind in ("image", "text"))
    is_imputer = isinstance(masker, Imputer) and not isinstance(masker, Conditional)
    takes_segments = is_image or is_text or is_imputer
    if (segments is not None and not takes_segments) or (groups and (is_image or is_text)):
        raise TypeError(
            "groups= is for the columns of a table, and segments= for an image or a text."
        )
    if mask_token is not None and not (is_text and isinstance(mask_token, str)):
        raise TypeError(f"mask_token= is a string for a Text masker, got {mask_token!r}.")
