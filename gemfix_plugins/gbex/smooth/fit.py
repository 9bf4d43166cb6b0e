"""The default fit: curves first, then the pairs that the residual calls for, then both together."""

from collections.abc import Callable, Sequence

import numpy as np

from gemfix_plugins.arrays import Floats
from gemfix_plugins.gbex.features.columns import Column
from gemfix_plugins.gbex.model.surrogate import Surrogate
from gemfix_plugins.gbex.smooth.bases import ColumnSummary, find_basis, select_shapes
from gemfix_plugins.gbex.smooth.curves import Curves
from gemfix_plugins.gbex.smooth.edges import Edges
from gemfix_plugins.gbex.smooth.screening import Screen
from gemfix_plugins.gbex.smooth.solver import Block, Noise, conjugate_gradients

MIN_NODE_ROUNDS = 3
MAX_NODE_ROUNDS = 12
MAX_EDGE_ROUNDS = 6
SETTLING_ROUNDS = 3
MAX_SOLVES = MAX_NODE_ROUNDS + MAX_EDGE_ROUNDS + SETTLING_ROUNDS + 3
MIN_EVIDENCE = 5.0
"""The log Bayes factor that it takes to fit any edge."""
MIN_EDGE_SHARE = 2e-5
"""The share of the model's variance that an edge must explain."""
PRUNING_COST = 0.008
"""The weakest edges go for as long as they add no more than this share to the error."""
# Rounds go on while they cut the held-out error to this share: time against fidelity.
_NODE_PROGRESS, _EDGE_PROGRESS = 0.95, 0.8
_MAX_DOF_PER_ROW = 0.6
_EXTRA_SHRINKAGE = (
    1.3  # the marginal likelihood treats terms as independent, and shrinks too little
)


class SmoothFit:
    """Learns a surrogate from some rows, and can then take in more. It calls `tick` per solve.

    In both steps, `copies` says how often the average row occurs: copies bring no more evidence.
    """

    def __init__(
        self, columns: Sequence[Column], masses: Sequence[Floats], tick: Callable[[], object]
    ) -> None:
        self._masses, self._tick = masses, tick
        self._curves = Curves(columns, masses)
        self._edges: Edges | None = None
        self._noise = Noise(0.1, 1.0)

    def fit(
        self, positions: Floats, target: Floats, copies: float, *, pairs: bool | None
    ) -> Surrogate:
        """`pairs` says whether the model has any; with ``None`` the residual decides."""
        self._mean, self._scale = target.mean(), target.std() or 1.0
        self._observe(positions, target, copies)
        # With correlated columns, edges would take up whatever the curves have yet to learn.
        for done in range(1, MAX_NODE_ROUNDS + 1):
            error = self._noise.held_out
            self._improve()
            if done >= MIN_NODE_ROUNDS and self._noise.held_out > _NODE_PROGRESS * error:
                break
        for _ in range(0 if pairs is False else MAX_EDGE_ROUNDS):
            error = self._noise.held_out
            if not self._renew_edges(positions, test_first=pairs is None and self._edges is None):
                break
            self._improve()
            if self._noise.held_out > _EDGE_PROGRESS * error:
                break
        # Signal spread over many alike pairs is slow to show. Where the model was asked, its new
        # rows have shown it already, and longer tuning would only fit their repeated cells.
        for _ in range(SETTLING_ROUNDS if pairs is None and self._edges else 0):
            self._improve()
        return self._finish()

    def extend(self, positions: Floats, target: Floats, copies: float) -> Surrogate:
        self._observe(positions, target, copies)
        self._improve()
        return self._finish()

    @property
    def _blocks(self) -> list[Block]:
        return [self._curves] if self._edges is None else [self._curves, self._edges]

    def _observe(self, positions: Floats, target: Floats, copies: float) -> None:
        self._copies, self._residual = copies, (target - self._mean) / self._scale
        for block in self._blocks:
            block.observe(positions)
            self._residual -= block.forward(block.coefficients)

    def _solve(self) -> None:
        self._residual = conjugate_gradients(
            self._blocks, self._residual, _EXTRA_SHRINKAGE * self._noise.variance
        )
        self._tick()

    def _improve(self) -> None:
        """Solve under the present priors, then learn the noise and the priors from the result."""
        self._solve()
        used = sum(block.dof for block in self._blocks) * self._copies / len(self._residual)
        inflation = 1 / (1 - min(used, _MAX_DOF_PER_ROW))
        variance = self._copies * inflation * float(np.mean(self._residual**2))
        # A walk's degrees of freedom go as one over the root of the noise variance. This floor
        # bounds them, or a model without noise would be followed until the rows were memorised.
        floor = self._noise.held_out / inflation * (used / _MAX_DOF_PER_ROW) ** 2
        self._noise = Noise(max(variance, floor, 1e-12), inflation)
        for block in self._blocks:
            block.learn(self._residual, self._noise)

    def _renew_edges(self, positions: Floats, *, test_first: bool) -> bool:
        """Give the edges shapes that suit the fit so far. False if they have nothing to add."""
        if np.mean(self._residual**2) < MIN_EDGE_SHARE:
            return False
        earlier, summaries = self._edges, self._summaries()
        bases = [find_basis(summary) for summary in summaries]
        screen = Screen(bases, positions, self._residual)
        if test_first and screen.evidence() < MIN_EVIDENCE * self._copies:
            return False
        edges = Edges(select_shapes(bases, summaries, screen.gains(), len(self._residual)))
        if not len(edges.coefficients):
            return False
        edges.observe(positions)
        if earlier is not None:
            edges.warm_start(earlier, self._masses)
            self._residual += earlier.forward(earlier.coefficients)
            self._residual -= edges.forward(edges.coefficients)
        edges.learn(self._residual, self._noise)
        self._edges = edges
        return True

    def _summaries(self) -> list[ColumnSummary]:
        curves, masses = self._curves, self._masses
        parts = curves.split(
            np.array([curves.line, curves.lengths, curves.follows, curves.effects])
        )
        learned = self._edges.profiles() if self._edges else [0 * mass[None] for mass in masses]
        return [
            ColumnSummary(mass, profiles, *part)
            for mass, profiles, part in zip(masses, learned, parts, strict=True)
        ]

    def _finish(self) -> Surrogate:
        if (edges := self._edges) is not None:
            allowance = PRUNING_COST * float(self._residual @ self._residual)
            self._residual += edges.prune(allowance, MIN_EDGE_SHARE * len(self._residual))
        self._solve()
        nodes = self._curves.split(self._scale * self._curves.effects)
        if edges is None:
            grids = [np.zeros_like(node) for node in nodes]
            return Surrogate(self._mean, nodes, grids, np.zeros((0, 2), np.intp), [])
        grids, (pairs, tables) = [basis.grid for basis in edges.bases], edges.tables()
        return Surrogate(self._mean, nodes, grids, pairs, [self._scale * t for t in tables])
