"""Names for the array types in signatures."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Masks = NDArray[np.bool_]
"""Coalitions: one row each, true where a player is present."""
