"""A unit of work, and the key under which its result is stored."""

import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import packages_distributions, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
from packaging.requirements import Requirement
from threadpoolctl import threadpool_info

Record = Mapping[str, Any]
BASICS = ("numpy", "scipy", "sklearn")
_distributions = cache(packages_distributions)


@dataclass(frozen=True, eq=False)
class Unit:
    """One piece of a suite that is run, stored and resumed as a whole.

    Attributes
    ----------
    labels
        What the unit is, such as its method, size and seed. Each becomes a column.
    work
        Returns a record, or a list of them, of what JSON can hold or NumPy arrays.
    inputs
        Whatever else the result depends on, such as data and settings.
    needs
        Other people's packages by import name, such as ``"shapiq>=1.8"``.
    sources
        Modules or packages whose code the result depends on, beside the one that defines `work`.
    """

    labels: Record
    work: Callable[[], Record | list[Record]]
    inputs: Any = None
    needs: Sequence[str] = ()
    sources: Sequence[str] = ()

    @property
    def key(self) -> str:
        """Changes with the labels, the inputs, the code, the packages and the machine."""
        sources = sorted({_module_of(self.work), *self.sources})
        setting = [self.labels, versions([*BASICS, *self.needs]), *map(_digest, sources), machine()]
        return joblib.hash((repr(setting), self.inputs))


def missing(needs: Sequence[str]) -> list[str]:
    """The needs that the installed packages do not meet."""
    found = versions(needs)
    return [
        str(need)
        for need in map(Requirement, needs)
        if need.name not in found or not need.specifier.contains(found[need.name], prereleases=True)
    ]


def versions(needs: Sequence[str]) -> dict[str, str]:
    """The version of each needed package that is installed."""
    names = sorted({Requirement(need).name for need in needs} & _distributions().keys())
    return {name: _version(name) for name in names}


@cache
def machine() -> dict[str, str]:
    kernels = {pool["architecture"] for pool in threadpool_info() if pool.get("architecture")}
    return {
        "Python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": f"{platform.processor()} with {os.cpu_count()} cores".strip(),
        "BLAS kernels": ", ".join(sorted(kernels)),
    }


def _module_of(function: Callable[..., Any]) -> str:
    return _module_of(function.func) if isinstance(function, partial) else function.__module__


@cache
def _version(name: str) -> str:
    return version(_distributions()[name][0])


@cache
def _digest(module: str) -> str:
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"Cannot find the source of {module}.")
    origin = Path(spec.origin)
    files = sorted(origin.parent.rglob("*.py")) if spec.submodule_search_locations else [origin]
    return joblib.hash([file.read_bytes() for file in files])
