"""LAPACK without SciPy's checks and copies, which cost more than solves of this size."""

import numpy as np
from scipy.linalg import lapack

from gemfix_plugins.arrays import Floats


def solve_positive(matrix: Floats, right: Floats) -> Floats:
    _, solution, failed = lapack.dposv(matrix, right, lower=True)
    _check(failed)
    return solution


def cholesky(gram: Floats) -> Floats:
    """The lower factor, written over `gram`."""
    factorise = lapack.dpotrf if gram.dtype == float else lapack.spotrf
    factor, failed = factorise(gram.T, lower=True, overwrite_a=True)
    _check(failed)
    return factor


def solve_factored(factor: Floats, right: Floats) -> Floats:
    return lapack.dpotrs(factor, right, lower=True)[0]


def whitener(gram: Floats) -> Floats:
    """W such that ``W @ W.T`` inverts `gram`, written over it."""
    invert = lapack.dtrtri if gram.dtype == float else lapack.strtri
    return invert(cholesky(gram), lower=True, overwrite_c=True)[0].T


def nugget(variances: Floats) -> float:
    """What keeps a gram with this diagonal positive definite in spite of rounding.

    A small entry can be the difference of two near 1, and has their error.
    """
    return float(2 * np.finfo(variances.dtype).eps * (np.maximum(variances, 1).sum() + 32))


def diagonal(gram: Floats) -> Floats:
    """A view that can be written to."""
    return np.einsum("nn->n", gram)


def _check(failed: int) -> None:
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
