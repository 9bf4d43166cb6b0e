"""The game of a model's loss over many rows (SAGE), in which the rows are the strata."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from gemfix_plugins.arrays import Floats, Indices, Masks
from gemfix_plugins.games import Game
from gemfix_plugins.games.groups import Groups
from gemfix_plugins.games.imputer import rows_that_fit
from gemfix_plugins.games.model_game import SAMPLED
from gemfix_plugins.games.sampler import draw_rows, standardised, visit_rows
from gemfix_plugins.games.strata import Strata
from gemfix_plugins.results import Context
from gemfix_plugins.store import Keys, Section, Store, fingerprint, keys_of, read_keys
from gemfix_plugins.store.section import Keep
from gemfix_plugins.tabular.conditional import Conditional
from gemfix_plugins.tabular.conditional.games import ShiftedRows, describe
from gemfix_plugins.tabular.containers import converter, in_container
from gemfix_plugins.tabular.losses import Loss
from gemfix_plugins.tabular.problem import SharedTable
from gemfix_plugins.tabular.rows import Picks, Rows
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.tabular.weights import Background

MAX_ROWS = 2048
DRAWS_PER_ROW = 64
_DEFAULT_MODEL_ROWS = 2**22
_FEWEST_EVALUATIONS, _MOST_EVALUATIONS, _PER_PLAYER = 64, 1024, 3
_ERROR_DRAWS, _PILOT_ROWS = 128, 256
_OUTPUTS_AT_ONCE = 2**19


class LossGame(Game):
    """Minus the mean loss, when each row is predicted by the mean over the background.

    `open_store` gives a checkpoint, if there is one, for a run with some settings.

    Attributes
    ----------
    weights, unsampled
        For each row in use, as in `Strata`.
    draws_std
        Each active player's standard error from the rows' draws of a large background, as far as
        `unsampled` leaves it out.
    """

    weights: Floats
    draws_std: Floats
    _table: Table
    _is_random: bool
    _loss: Loss
    _positions: Indices
    _ends: Floats
    _draws: Indices
    _shares: Floats
    _output_shape: tuple[int, ...]

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        background: Any,
        loss: Any,
        *,
        groups: Groups | None = None,
        population: bool = False,
        max_rows: int = MAX_ROWS,
        seed: int = 0,
        open_store: Callable[[Mapping[str, Any]], Store | None] = lambda settings: None,
    ) -> None:
        if not isinstance(max_rows, Integral) or max_rows < 2:
            raise ValueError(f"max_rows must be a whole number, 2 or more, got {max_rows!r}.")
        conditional = background if isinstance(background, Conditional) else None
        rows = conditional.data if conditional else background
        shared = _shared_table(Table(model, rows, groups=groups), X, rows)
        if (count := len(shared.rows)) == 1 and not population:
            raise ValueError("One row shows nothing of how rows vary. Pass population=True.")
        table = shared.table
        store = open_store(
            {"X": shared.rows.data, "background": [table.background.data, table.weights]}
        )
        prepared = shared.prepare()
        self._table = table = prepared.table
        self._is_random = prepared.behaviour.repeats is not None
        super().__init__(
            len(table.names), names=table.names, active=table.varying_among(shared.rows)
        )

        # Both ends are known for all rows, and against the whole background.
        predictions = table.replace(store=store).predict(shared.rows, most_checked=count)
        at_background = table.replace(store=store).predict(table.background)
        self._loss = Loss.of(loss, model, y, X, predictions)
        guesses = np.broadcast_to(table.mean(at_background), predictions.shape)
        ends = np.stack([self._loss(np.arange(count), p) for p in (guesses, predictions)], 1)
        rng = np.random.default_rng(seed)
        self._positions, self.weights, left_out = _choose_rows(ends, int(max_rows), rng)
        self._rows: Rows = shared.rows.take(self._positions)
        self._ends, self._output_shape = ends[self._positions], predictions.shape[1:]
        self._draws, self._shares = _choose_draws(table, at_background, len(self._rows), rng)

        found_notes = table.model.known.notes + prepared.behaviour.notes
        described, notes = table.context.background, found_notes + self._loss.notes(predictions)
        self._mixer: Any = table.background
        if conditional:
            law = conditional.fit(table)
            points = law.encode(self._rows)
            self._mixer = ShiftedRows(table.background, law, points, table.constant_columns)
            described, notes = describe(len(table.background)), notes + law.notes

        if store:
            inputs = [table.section(self._rows, table.background), conditional, self._draws]
            self._open(Section(store, fingerprint([*inputs, self._shares])))

        # In a sample of rows, the errors of their draws are already part of how they differ.
        n_pilots = _PILOT_ROWS * (population and table.sampled)
        self.unsampled: Floats = np.ones(len(left_out))
        if population:
            self.unsampled = np.minimum(left_out + table.sampled / DRAWS_PER_ROW, 1)
        self.draws_std = self._std_from_draws(n_pilots, rng)
        spent = len(predictions) + len(at_background) + n_pilots * DRAWS_PER_ROW * self.active.sum()
        if self._is_random:
            again = self._loss(self._positions, table.predict(self._rows))
            self.noise = np.hypot.reduce(self.weights * (again - self._ends[:, 1]) / 2**0.5)[None]
        self.context = Context(
            outputs=(f"minus the mean {self._loss.name}",),
            scale=f"fall in {self._loss.name}",
            background=described + SAMPLED * table.sampled,
            notes=(_about_rows(count, len(self._rows), population), *notes),
            setup_rows=prepared.n_rows + 1 + int(spent),
        )

    def default_budget(self, *, is_ceiling: bool) -> int:
        """An evaluation takes every row, and many rows average the error of few coalitions."""
        affordable = min(_DEFAULT_MODEL_ROWS // self._draws.size, _MOST_EVALUATIONS)
        fewest = max(_FEWEST_EVALUATIONS, _PER_PLAYER * int(self.active.sum()))
        return max(_MOST_EVALUATIONS if is_ceiling else affordable, fewest)

    def evaluate(self, coalitions: Masks) -> Floats:
        return self.with_errors(coalitions)[0]

    __call__ = evaluate

    def with_errors(self, coalitions: Masks) -> tuple[Floats, Floats | None]:
        self._add_to_design(coalitions)
        strata = RowStrata(self, _ERROR_DRAWS)
        present = np.asarray(coalitions, bool).compress(self.active, 1)
        values = strata.evaluate(present[:, None])
        means = strata.weights @ values
        if not strata.unsampled.any():
            return means, None
        count = len(strata)
        scales = strata.weights * np.sqrt(strata.unsampled / max(count - 1, 1)) * count
        errors = (values - means[:, None]) * scales[:, None]
        return means, errors + (present @ self.draws_std)[:, None, None]

    def split(self, count: int) -> Sequence[tuple[float, Game]]:
        return RowStrata(self, count)

    def losses(self, coalitions: Masks, masks: Indices, rows: Indices) -> Floats:
        """``(2, rows)``: each row's loss, and a typical error from its draws of the background.

        `masks` picks each row's coalition of active players.
        """
        sizes = coalitions.sum(1)[masks]
        losses = np.array([self._ends[rows, (sizes > 0).astype(int)], np.zeros(len(rows))])
        between = np.flatnonzero((sizes > 0) & (sizes < coalitions.shape[1]))
        size = max(_OUTPUTS_AT_ONCE // (len(self._shares) * int(np.prod(self._output_shape))), 1)
        for start in range(0, len(between), size):
            some = between[start : start + size]
            losses[:, some] = self._measure(self.widen(coalitions[masks[some]]), rows[some])
        return losses

    def _measure(self, coalitions: Masks, rows: Indices) -> Floats:
        means, of_half = self._recall_or_average(coalitions, rows).swapaxes(0, 1)
        labels = self._positions[rows]
        losses = self._loss(labels, means)
        if not self._table.sampled:
            return np.array([losses, np.zeros(len(rows))])
        # The loss of a noisy mean is too high by half its curvature times the mean's variance.
        # The two independent halves of the draws show both. For squared error that is exact.
        step = (of_half - means) / 2
        above, below = self._loss(labels, means + step), self._loss(labels, means - step)
        return np.array([losses - 2 * (above + below - 2 * losses), above - below])

    def _open(self, stored: Section) -> None:
        """The store holds each row's means, since single draws would take 64 times the room."""
        names = list(compress(self.names, self.active))

        def ask(keys: Keys) -> Floats:
            coalitions, _, rows = read_keys(keys, len(names))
            return self._average(self.widen(coalitions), rows)

        stored.open_game(ask, names, rows_per_input=len(self._shares))
        self.store_section = stored

    def _recall_or_average(self, coalitions: Masks, rows: Indices) -> Floats:
        if self.store_section is None:
            return self._average(coalitions, rows)
        size = max(rows_that_fit(self._mixer.cells_per_row) // len(self._shares), 1)

        def average(missing: Indices, keep: Keep) -> Floats:
            batches = []
            for start in range(0, len(missing), size):
                some = missing[start : start + size]
                batches.append(self._average(coalitions[some], rows[some]))
                keep(slice(start, start + size), batches[-1])
            return np.concatenate(batches)

        keys = keys_of(np.packbits(~coalitions[:, self.active], axis=1), examples=rows)
        return self.store_section.fill(keys, average, is_random=self._is_random)

    def _average(self, coalitions: Masks, rows: Indices) -> Floats:
        """``(rows, 2, *outputs)``: the mean output over each row's draws, and over half of them."""
        count = len(self._shares)
        picks = Picks(
            np.arange(len(rows)).repeat(count), self._draws[rows].ravel(), rows.repeat(count)
        )
        table = self._table.replace(model=replace(self._table.model, on_call=self._count))
        outputs = table.predict_mixed(self._mixer, self._rows, coalitions, picks)
        outputs = outputs.reshape(len(rows), count, *self._output_shape)
        of_half = outputs[:, : max(count // 2, 1)].mean(1)
        return np.stack([np.tensordot(outputs, self._shares, (1, 0)), of_half], axis=1)

    def _count(self, n_inputs: int) -> None:
        if self.on_progress:
            self.on_progress(n_inputs / self._draws.size)

    def _std_from_draws(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """Each active player's standard error, from its error in one random order of some rows."""
        count = int(self.active.sum())
        steps = np.arange(count + 1)[:, None]
        variances, size = np.zeros(count), max(_OUTPUTS_AT_ONCE // (count + 1) ** 2, 1)
        for start in range(0, n_rows, size):
            rows = np.arange(start, min(start + size, n_rows)) % len(self.weights)
            ranks = rng.random((len(rows), count)).argsort(1)
            coalitions = (ranks[:, None] < steps).reshape(len(rows) * len(steps), count)
            errors = self.losses(coalitions, np.arange(len(coalitions)), rows.repeat(len(steps)))[1]
            added = np.take_along_axis(np.diff(errors.reshape(len(rows), -1)), ranks, 1)
            variances += self.weights[rows] ** 2 @ added**2
        return np.sqrt(variances * len(self.weights) / max(n_rows, 1))


class RowStrata(Strata):
    """The rows of a `LossGame`, assigned in turn to at most `count` strata."""

    whole: LossGame

    def __init__(self, whole: LossGame, count: int) -> None:
        self._strata = np.arange(len(whole.weights)) % count
        super().__init__(whole, np.bincount(self._strata, whole.weights).astype(float))
        self._shares = whole.weights / self.weights[self._strata]
        self.unsampled = np.bincount(self._strata, self._shares * whole.unsampled).astype(float)
        self.shared_std = whole.draws_std[:, None]

    def __getitem__(self, index: Any) -> Any:
        stratum = range(len(self))[index]
        return self.weights[stratum], _Stratum(self, np.flatnonzero(self._strata == stratum))

    def evaluate(self, coalitions: Masks) -> Floats:
        """As `Strata.evaluate`. A second axis of one gives all strata the same coalitions."""
        size, rows = max(_OUTPUTS_AT_ONCE // len(self._strata), 1), np.arange(len(self._strata))
        parts = np.split(coalitions, range(size, len(coalitions), size))
        return np.concatenate([self.among(rows, part) for part in parts])[..., None]

    def among(self, rows: Indices, coalitions: Masks) -> Floats:
        """``(n, strata)``: what some `rows` add to the value of each stratum."""
        count, n_given, width = coalitions.shape
        turns, rows = np.arange(count).repeat(len(rows)), np.tile(rows, count)
        masks = turns * n_given + self._strata[rows] % n_given
        losses = self.whole.losses(coalitions.reshape(count * n_given, width), masks, rows)[0]
        cells = turns * len(self) + self._strata[rows]
        totals = np.bincount(cells, self._shares[rows] * losses, count * len(self))
        return -totals.reshape(count, len(self)).astype(float)


class _Stratum(Game):
    def __init__(self, strata: RowStrata, rows: Indices) -> None:
        whole = strata.whole
        super().__init__(whole.n_players, names=whole.names, active=whole.active)
        self._strata, self._rows = strata, rows

    def evaluate(self, coalitions: Masks) -> Floats:
        return self._strata.among(self._rows, coalitions[:, None, self.active]).sum(1)


def _shared_table(table: Table, X: Any, background: Any) -> SharedTable:
    if not len(rows := table.align(X)[1]):
        raise ValueError("There is nothing to explain: X is empty.")
    convert = converter(X, Background.of(background).data)
    called = in_container(table.model, convert, rows.take([0, 0]).data)
    return SharedTable(table.replace(model=called), X)


def _choose_rows(
    ends: Floats, count: int, rng: np.random.Generator
) -> tuple[Indices, Floats, Floats]:
    """Up to `count` rows, with weights calibrated so that both `ends` have the mean of all rows."""
    centred = ends - ends.mean(0)
    shares = np.full(len(ends), 1 / len(ends))
    distances = np.abs(standardised(ends, shares)).max(1)
    rows, weights, left_out = draw_rows(shares, ends[:, 0] - ends[:, 1], count, rng, distances)
    if left_out.any():
        own = centred[rows] - (offset := weights @ centred[rows])
        tilt = np.linalg.lstsq(own.T * weights @ own, -offset, rcond=1e-12)[0]
        weights = weights * np.maximum(1 + own @ tilt, 0.01)
    return rows, weights / weights.sum(), left_out


def _choose_draws(
    table: Table, predictions: Floats, n_rows: int, rng: np.random.Generator
) -> tuple[Indices, Floats]:
    """Each row's background rows, and their shares.

    From a large background each row takes the next visits of the sampler, so that their errors
    average out. Each half of them comes from a sampler of its own.
    """
    count, half = len(predictions), DRAWS_PER_ROW // 2
    if not table.sampled:
        return np.broadcast_to(np.arange(count), (n_rows, count)), table.shares
    scores = predictions.reshape(count, -1)[:, 0]
    halves = [visit_rows(table.shares, scores, n_rows * half, rng)[0] for _ in range(2)]
    draws = np.hstack([rows.reshape(n_rows, half) for rows in halves])
    return draws, np.full(DRAWS_PER_ROW, 1 / DRAWS_PER_ROW)


def _about_rows(count: int, used: int, population: bool) -> str:
    role = "the whole population" if population else "a sample, which the error bars allow for"
    return f"The loss is over {count:,} rows, taken as {role}." + (
        f" {used:,} of them stand for all." * (used < count)
    )
