"""Run any gemfix-plugins back end behind lime's tabular, recurrent, text and image explainers."""

from typing import TYPE_CHECKING, Any

from gemfix_plugins.extras import from_extra

if TYPE_CHECKING:
    from gemfix_lime.explainer import Explainer

__all__ = ["Explainer"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        return from_extra(f"{__name__}.explainer", name, "lime")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
