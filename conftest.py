"""Docstring examples run only for the adapters whose host is installed."""

from importlib.util import find_spec

collect_ignore = [
    f"adapters/gemfix_{host}" for host in ("shap", "lime", "captum") if not find_spec(host)
]
