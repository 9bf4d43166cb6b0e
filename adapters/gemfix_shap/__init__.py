"""Every registered back end as an ``algorithm=`` of ``shap.Explainer``."""

from typing import TYPE_CHECKING, Any

from gemfix_plugins.extras import from_extra

if TYPE_CHECKING:
    from gemfix_shap.explainer import Explainer
    from gemfix_shap.explanation import InteractionExplanation

__all__ = ["Explainer", "InteractionExplanation"]

_HOMES = {"Explainer": "explainer", "InteractionExplanation": "explanation"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return from_extra(f"{__name__}.{_HOMES[name]}", name, "shap")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
