"""Teach ``shap.Explainer`` the registered back ends. shap has no hook, so it is wrapped."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt

_ALGORITHM_POSITION = 3


def watch_for_shap() -> None:
    """Wrap shap's constructor now if shap is loaded, or else as soon as it is."""
    wrapt.register_post_import_hook(_wrap_constructor, "shap")


def _wrap_constructor(shap: ModuleType) -> None:
    def construct(original: Callable[..., None], explainer: Any, args: Any, kwargs: Any) -> None:
        positional = args[_ALGORITHM_POSITION] if len(args) > _ALGORITHM_POSITION else "auto"
        if type(explainer) is shap.Explainer and _is_backend(kwargs.get("algorithm", positional)):
            from gemfix_shap.explainer import Explainer

            explainer.__class__ = Explainer  # as shap does for its own algorithms
            original = explainer.__init__
        try:
            original(*args, **kwargs)
        except ValueError as error:
            if type(error).__name__ != "InvalidAlgorithmError":
                raise
            from gemfix_plugins.registry import choices

            raise type(error)(f"{error} Besides shap's own names, there are {choices()}.") from None

    wrapt.wrap_function_wrapper(shap.Explainer, "__init__", construct)


def _is_backend(algorithm: object) -> bool:
    from gemfix_plugins import registry

    if isinstance(algorithm, str):
        return algorithm not in registry.RESERVED_NAMES and algorithm in registry.backends()
    from gemfix_plugins.backend import Backend

    return isinstance(algorithm, Backend)
