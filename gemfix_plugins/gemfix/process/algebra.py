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
    factor, failed = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    _check(failed)
    return factor


def solve_factored(factor: Floats, right: Floats) -> Floats:
    return lapack.dpotrs(factor, right, lower=True)[0]


def whitener(factor: Floats) -> Floats:
    """The inverse W of a Cholesky factor, so that ``W.T @ W`` inverts the matrix."""
    return lapack.dtrtri(factor, lower=True)[0]


def _check(failed: int) -> None:
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")


# glibc hands freed memory back to the system until it has once seen a large block freed. Without
# this one, mapping each temporary matrix afresh takes a third of a solve's time.
np.empty(30 * 2**20, np.uint8)
