"""Pickling for objects that hold a user's functions."""

from typing import Any, Self

import cloudpickle


class Cloudpickled:
    """Pickles even if it holds lambdas or closures, as models and lime's explainers often are."""

    def __getstate__(self) -> Any:
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def __copy__(self) -> Self:
        # The default goes through the state above, and would duplicate the model.
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin
