"""A surrogate's fine curves and tables, averaged over the few ranges that users see."""

from numbers import Integral

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex.features.interpolation import Interpolation
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.results import Name


def support(fitted: Fitted, feature: Name) -> pd.DataFrame:
    column = _column(fitted, feature)
    labels, shares, weights = _ranges(fitted, column)
    effects = weights @ fitted.outputs[0].surrogate.nodes[column]
    return pd.DataFrame({"effect": effects, "share": shares}, index=labels)


def pair_table(fitted: Fitted, first: Name, second: Name) -> pd.DataFrame:
    columns, surrogate = (
        [_column(fitted, first), _column(fitted, second)],
        fitted.outputs[0].surrogate,
    )
    if columns[0] == columns[1]:
        raise ValueError(f"A pair needs two different features, got {first!r} twice.")
    if columns[0] > columns[1]:
        return pair_table(fitted, second, first).T
    (rows, _, down), (headings, _, across) = (_ranges(fitted, column) for column in columns)
    effects = np.zeros((len(rows), len(headings)))
    for edge in np.flatnonzero((surrogate.pairs == columns).all(1)):
        left, right = (Interpolation.at(surrogate.grids[column]) for column in columns)
        effects += down @ left.apply(right.apply(surrogate.tables[edge]).T).T @ across.T
    return pd.DataFrame(effects, index=rows, columns=headings)


def _column(fitted: Fitted, feature: Name) -> int:
    names = fitted.schema.names
    if feature in names:
        return names.index(feature)
    if isinstance(feature, Integral) and 0 <= int(feature) < len(names):
        return int(feature)
    raise KeyError(f"No feature {feature!r}. Pass a position, or one of {list(names)}.")


def _ranges(fitted: Fitted, column: int) -> tuple[pd.Index, Floats, Floats]:
    """Each range's label, its share of the rows, and the weights that average over its bins."""
    schema, mass = fitted.schema, fitted.masses[column]
    codes, met = schema.columns[column].bin_codes, np.flatnonzero(mass)
    ranges, labels = pd.factorize(pd.Index([schema.label(column, codes[bin]) for bin in met]))
    weights = np.zeros((len(labels), len(mass)))
    weights[ranges, met] = mass[met]
    shares = weights.sum(1)
    return labels.rename(schema.names[column]), shares, weights / shares[:, None]
