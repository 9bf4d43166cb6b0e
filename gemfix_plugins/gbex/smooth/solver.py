"""Penalised least squares by conjugate gradients, over blocks with no Gram matrix."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from gemfix_plugins.arrays import Floats

MAX_STEPS = 25
TOLERANCE = 2e-3
"""A solve ends when a step gains less than this share of the squared error."""


class Noise(NamedTuple):
    """The variance that no term can explain, and how a residual grows if its row is left out."""

    variance: float
    inflation: float

    @property
    def held_out(self) -> float:
        """The squared error expected on new rows."""
        return self.variance * self.inflation


class Block(Protocol):
    """Coefficients with a Gaussian prior, which add ``forward(coefficients)`` to the fit."""

    coefficients: Floats
    dof: float

    def observe(self, positions: Floats) -> None:
        """Turn to these rows, keeping what was learned."""

    def forward(self, coefficients: Floats) -> Floats: ...

    def backward(self, residual: Floats) -> Floats:
        """The transpose of `forward`."""

    def prepare(self, variance: float) -> None:
        """Set the noise variance that `penalty` and `precondition` assume."""

    def penalty(self, coefficients: Floats) -> Floats: ...

    def precondition(self, gradient: Floats) -> Floats: ...

    def learn(self, residual: Floats, noise: Noise) -> None:
        """Adapt the prior to the fit, and count the effective degrees of freedom, `dof`."""


def conjugate_gradients(blocks: Sequence[Block], residual: Floats, variance: float) -> Floats:
    """Improve the blocks' coefficients, and return the new residual."""
    for block in blocks:
        block.prepare(variance)
    gradients = [block.backward(residual) - block.penalty(block.coefficients) for block in blocks]
    directions, previous = [np.zeros_like(gradient) for gradient in gradients], np.inf
    for step in range(1, MAX_STEPS + 1):
        guesses = [block.precondition(g) for block, g in zip(blocks, gradients, strict=True)]
        if (slope := sum(map(np.dot, gradients, guesses))) <= 0:
            break
        directions = [g + slope / previous * d for g, d in zip(guesses, directions, strict=True)]
        moves = list(zip(blocks, directions, strict=True))
        change = sum((block.forward(d) for block, d in moves), np.zeros_like(residual))
        penalties = [block.penalty(direction) for block, direction in moves]
        length = slope / (change @ change + sum(map(np.dot, directions, penalties)))
        for block, direction in moves:
            block.coefficients += length * direction
        residual, previous = residual - length * change, slope
        error = residual @ residual + 1e-6 * len(residual)
        if step == MAX_STEPS or length * slope < TOLERANCE * error:
            break
        for block, gradient, penalty in zip(blocks, gradients, penalties, strict=True):
            gradient -= length * (block.backward(change) + penalty)
    return residual
