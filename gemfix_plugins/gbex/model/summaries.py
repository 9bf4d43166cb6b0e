"""A surrogate's fine curves and tables, averaged over the few ranges that users see."""

from itertools import chain
from numbers import Integral

import numpy as np
import pandas as pd

from gemfix_plugins.arrays import Floats, Indices
from gemfix_plugins.gbex.features.interpolation import Interpolation
from gemfix_plugins.gbex.model.fitted import Fitted
from gemfix_plugins.results import Name


def support(fitted: Fitted, feature: Name) -> pd.DataFrame:
    column = _column(fitted, feature)
    labels, shares, weights = _ranges(fitted, column)
    curve = fitted.outputs[0].surrogate.nodes[column]
    met = np.where(weights > 0, curve, np.nan)
    spread = {"lowest": np.nanmin(met, axis=1), "highest": np.nanmax(met, axis=1)}
    rows = np.rint(shares * fitted.n_rows).astype(int)
    return pd.DataFrame(
        {"effect": weights @ curve, "share": shares, "rows": rows, **spread}, labels
    )


def pair_table(fitted: Fitted, first: Name, second: Name) -> pd.DataFrame:
    columns, surrogate = _pair(fitted, first, second), fitted.outputs[0].surrogate
    if columns[0] > columns[1]:
        return pair_table(fitted, second, first).T
    (rows, _, down), (headings, _, across) = (_ranges(fitted, column) for column in columns)
    effects = np.zeros((len(rows), len(headings)))
    for edge in np.flatnonzero((surrogate.pairs == columns).all(1)):
        left, right = (Interpolation.at(surrogate.grids[column]) for column in columns)
        effects += down @ left.apply(right.apply(surrogate.tables[edge]).T).T @ across.T
    return pd.DataFrame(effects, index=rows, columns=headings)


def pair_rows(fitted: Fitted, first: Name, second: Name) -> pd.DataFrame | None:
    columns = _pair(fitted, first, second)
    if columns[0] > columns[1]:
        return None if (table := pair_rows(fitted, second, first)) is None else table.T
    if (counts := fitted.cell_rows.get(_key(*columns))) is None:
        return None
    return pd.DataFrame(counts, *(_ranges(fitted, column)[0] for column in columns))


def count_cells(fitted: Fitted, codes: Floats) -> dict[str, Indices]:
    """For each edge of any output, how many rows of the table fall in each pair of ranges."""
    edges = np.unique(np.vstack([out.surrogate.pairs for out in fitted.outputs]), axis=0).tolist()
    places = {column: _places(fitted, column, codes[column]) for column in set(chain(*edges))}
    counts = {}
    for first, second in edges:
        (down, height), (across, width) = places[first], places[second]
        cells = (down * width + across)[(down >= 0) & (across >= 0)]
        counts[_key(first, second)] = np.bincount(cells, minlength=height * width).reshape(
            -1, width
        )
    return counts


def _key(first: int, second: int) -> str:
    return f"{first},{second}"


def _places(fitted: Fitted, column: int, codes: Floats) -> tuple[Indices, int]:
    """Each row's range, and the number of ranges."""
    labels, own = _ranges(fitted, column)[0], fitted.schema.columns[column]
    of_bins = labels.get_indexer([fitted.schema.label(column, code) for code in own.bin_codes])
    return np.r_[of_bins, -1][np.rint(own.locate(codes)).astype(np.intp)], len(labels)


def _pair(fitted: Fitted, first: Name, second: Name) -> list[int]:
    columns = [_column(fitted, first), _column(fitted, second)]
    if columns[0] == columns[1]:
        raise ValueError(f"A pair needs two different features, got {first!r} twice.")
    return columns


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
