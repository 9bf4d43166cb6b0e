"""Check a model once for all rows of a table, and find the one-off work that is still its own."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from gemfix_plugins.agreement import agree
from gemfix_plugins.arrays import Floats
from gemfix_plugins.games.checks import Behaviour, predict_alone
from gemfix_plugins.tabular.background import BackgroundRows
from gemfix_plugins.tabular.rows import FrameRows, Rows
from gemfix_plugins.tabular.setups import Check, Setup, Setups, findings_of, kind_of
from gemfix_plugins.tabular.table import Table
from gemfix_plugins.threads import lock_for

_ROWS_FOR_SCALE = 8
_MOST_KEPT_COLUMNS = 2**17
_SAME_ARITHMETIC = 1e-9  # as a share of the range: single precision in place of double is more


@dataclass(frozen=True, eq=False)
class Cast:
    """Some rows as the user gave them, and in the dtypes that they now share with others."""

    given: Rows
    aligned: Rows


@dataclass(frozen=True, eq=False)
class Prepared:
    """What the checks found.

    Attributes
    ----------
    table
        With the model as they left it.
    behaviour
        The model's on the first row.
    n_rows
        The model rows that they take where nothing is kept.
    is_same_when_mixed
        Whether there is one row, which is known to get its own answer without its label too.
    """

    table: Table
    behaviour: Behaviour
    setup: Setup
    n_rows: int
    is_same_when_mixed: bool = False


def prepare(
    table: Table,
    rows: Rows,
    casts: tuple[Cast | None, Cast | None],
    probe: Callable[[Behaviour], Behaviour],
    setups: Setups | None,
) -> Prepared:
    """`casts` are of the rows and of the background. For a model in `setups`, two calls do."""
    # One background row vouches for no later call, and a wider table than this has no set-up.
    if len(table.background) == 1 or rows.n_columns > _MOST_KEPT_COLUMNS:
        setups = None
    kind = kind_of(table) if setups else None
    kept = setups.by_kind.get(kind) if setups else None
    if kept and not any(kept.findings) and (prepared := _again(table, rows, casts[0], kept)):
        return prepared

    found = probe(predict_alone(table.model, rows.take([0]).data))
    table = table.replace(model=found.model)
    for cast in filter(None, casts):
        _require_harmless(cast, table, found.noise)
    if setups is None:
        return Prepared(table, found, Setup(), found.n_inputs)
    check = Check(table, rows, kept)
    is_alike = kept is not None and kept.findings == findings_of(found)
    if not (is_alike and check.holds(found.noise, allows_scatter=True)):
        with lock_for(setups):  # another thread may have just made one
            if setups.by_kind.get(kind) is kept:
                setups.by_kind[kind] = Setup(check.answers, findings_of(found), found.n_inputs)
    setup = setups.by_kind[kind]
    setup.latest = check.explained()
    return Prepared(table, found, setup, found.n_inputs + check.n_rows)


def _again(table: Table, rows: Rows, cast: Cast | None, kept: Setup) -> Prepared | None:
    """A model that passed the probes, and answers as it did then, needs no new ones.

    A lone row is predicted as it was given. Its copy in the check then shows what a cast does.
    """
    as_given = None
    if cast and len(rows) == 1:
        with suppress(Exception):  # so it needs the cast
            as_given = predict_alone(table.model, cast.given.data)
    found = as_given or predict_alone(table.model, rows.take([0]).data)
    checked = table.replace(model=found.model)
    if not (check := Check(checked, rows, kept)).holds(allows_scatter=False):
        return None
    answers = found.prediction.reshape(1, -1), check.predictions
    if cast and not (as_given and agree(*answers, among=check.answers, share=_SAME_ARITHMETIC)):
        found = predict_alone(table.model, rows.take([0]).data) if as_given else found
        _require_harmless(cast, checked, None)
    kept.latest, found = check.explained(), replace(found, n_inputs=kept.probed_inputs)
    is_same = len(rows) == 1 and agree(*answers, among=check.answers)
    return Prepared(checked, found, kept, found.n_inputs + check.n_rows, is_same)


def require_unread_labels(prepared: Prepared, rows: Rows) -> None:
    """For a back end that plays no row's game, whose own checks would see this."""
    if prepared.is_same_when_mixed or not isinstance(rows, FrameRows):
        return
    if rows.data.index.equals(pd.RangeIndex(len(rows))):
        return
    table, unlabelled = prepared.table, FrameRows(rows.data.reset_index(drop=True))
    if not _gives(table, unlabelled, table.predict(rows), prepared.behaviour.noise):
        raise ValueError(
            f"The model answers differently without the rows' labels. {BackgroundRows.advice}"
        )


def _require_harmless(cast: Cast, table: Table, noise: Floats | None) -> None:
    try:
        theirs = table.predict(cast.given)
    except Exception:  # so it needs the cast
        return
    if not _gives(table, cast.aligned, theirs, noise):
        before, after = (set(map(str, x.to_frame().dtypes)) for x in (cast.given, cast.aligned))
        raise ValueError(
            "The rows to explain have another dtype than the background, and the model answers "
            f"differently once {sorted(before - after or before)} is cast to share one. Give both "
            "the dtypes that the model expects."
        )


def _gives(table: Table, rows: Rows, expected: Floats, noise: Floats | None) -> bool:
    among = table.predict(table.background.take(slice(_ROWS_FOR_SCALE)))
    return agree(expected, table.predict(rows), among=among, noise=noise)
