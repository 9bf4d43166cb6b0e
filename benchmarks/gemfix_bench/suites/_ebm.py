"""InterpretML's EBM as a surrogate. It is slow, so edits elsewhere must not discard its results."""

from functools import partial

import pandas as pd

from gemfix_bench.timing.clock import seconds_of
from gemfix_bench.units import Record
from gemfix_plugins.arrays import Floats


def fit_ebm(train: pd.DataFrame, predictions: Floats, test: pd.DataFrame) -> Record:
    from interpret.glassbox import ExplainableBoostingRegressor

    ebm = ExplainableBoostingRegressor(outer_bags=1, n_jobs=1)
    seconds = seconds_of(partial(ebm.fit, train, predictions))
    return {"seconds": seconds, "predicted": ebm.predict(test)}
