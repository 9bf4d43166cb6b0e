"""Names for the array types in signatures."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
CoarseFloats = NDArray[np.floating[Any]]
"""In any precision, which is single or less where that saves time or room."""
Indices = NDArray[np.signedinteger[Any]]
Masks = NDArray[np.bool_]
"""Coalitions: one row each, true where a player is present."""
