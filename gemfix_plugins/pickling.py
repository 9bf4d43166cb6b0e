"""Pickling for objects that hold a user's functions."""

import io
import pickle
from types import SimpleNamespace
from typing import Any, Self

import cloudpickle

# An explainer's pickle from 0.3.0 holds one-off work in these classes. That work is done again.
_RETIRED = {("gemfix_plugins.tabular.cache", "Cache"), ("gemfix_plugins.tabular.screening", "Pool")}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return SimpleNamespace if (module, name) in _RETIRED else super().find_class(module, name)


class Cloudpickled:
    """Pickles even if it holds lambdas or closures, as models and lime's explainers often are."""

    def __getstate__(self) -> Any:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(_Unpickler(io.BytesIO(state)).load())

    def __copy__(self) -> Self:
        # The default goes through the state above, and would duplicate the model.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
