"""GBEx against EBM as a surrogate, and GBEx's cost on large tables."""

import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from gemfix_bench.report import OK, Report
from gemfix_bench.scores import geometric_mean
from gemfix_bench.session import Session
from gemfix_bench.suites._ebm import fit_ebm
from gemfix_bench.suites._paper import finished
from gemfix_bench.suites._surrogates import MAX_ROWS, Imitated, imitated
from gemfix_bench.timing.clock import Timed, seconds_of
from gemfix_bench.units import Record, Unit
from gemfix_bench.wording import counted
from gemfix_plugins import GBEx
from gemfix_plugins.arrays import Floats

TUNED_ON = ("bike_day", "german_credit", "mode_choice", "wine_quality", "california")
WAYS = ("asking", "logged", "paper")
CASE = ["table", "model"]
SOURCES = ("gemfix_plugins", "gemfix_shap")
LARGE = [(10**4, 20), (10**5, 20), (10**6, 20), (20_000, 300)]


def run(session: Session) -> Report:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of low fidelity
        return _report(session)


def _report(session: Session) -> Report:
    shapes = session.pick(quick=[(2000, 20)], default=LARGE, full=LARGE)
    n_explained = session.pick(quick=1000, default=100_000, full=100_000)
    cases = list(imitated(session))
    fits = session.run("Surrogates", [unit for case in cases for unit in _fits(case)])
    actual = {tuple(case.labels.values()): case.actual for case in cases}
    fits["1 − R²"] = [
        1 - r2_score(actual[fit.table, fit.model], fit.predicted) if fit.status == OK else np.nan
        for fit in fits.itertuples()
    ]
    folds = session.run("Folds", [_unit(_folds, case) for case in cases])
    large = session.run(
        "Large tables",
        [
            Unit({"rows": n, "features": d}, partial(_scale, n, d), sources=SOURCES)
            for n, d in shapes
        ],
    )
    through_shap = session.run(
        "Through shap", [_unit(_through_shap, case, rows=n_explained) for case in cases[::2]]
    )
    against_ebm = _against_ebm(fits)
    ratios = against_ebm.filter(regex="error|speed")
    untuned = ratios.drop(list(TUNED_ON), level="table", errors="ignore")
    means = pd.DataFrame(
        {"all": ratios.agg(geometric_mean), "not used in tuning": untuned.agg(geometric_mean)}
    )
    return Report(
        "GBEx against EBM",
        [
            f"With the {given}, GBEx leaves {means['all'][f'{way} error']:.2f} times as much "
            f"unexplained as EBM, in 1/{means['all'][f'{way} speed']:.0f} of its time. It leaves "
            f"more in {(errors > 1).sum()} of {counted(len(errors), 'case')}."
            for way, given in {"asking": "model", "logged": "predictions alone"}.items()
            if len(errors := ratios[f"{way} error"].dropna())
        ],
        f"Tables are cut to {MAX_ROWS:,} rows, and a fifth is kept for testing. GBEx is fitted "
        "by 'asking' the model, to its 'logged' predictions as EBM is, and by the 'paper' method. "
        "Error is 1 − R² as a share of EBM's, and speed is EBM's fit time over GBEx's.",
        {
            "GBEx against EBM": against_ebm,
            "Geometric means of the ratios": means.T,
            "Fidelity beside left-out rows": _results(folds, CASE),
            "Large tables": _results(large, ["rows", "features"]),
            "Seconds beyond the model, through shap": _results(through_shap, [*CASE, "rows"]),
        },
    )


def _unit(work: Callable[..., Record], case: Imitated, **options: object) -> Unit:
    inputs = case.train, case.logged, case.test
    return Unit(case.labels | options, partial(work, case, **options), inputs, sources=SOURCES)


def _fits(case: Imitated) -> list[Unit]:
    inputs = case.train, case.logged, case.test
    ebm = Unit(case.labels | {"method": "EBM"}, partial(fit_ebm, *inputs), inputs, ["interpret"])
    return [ebm, *(_unit(_fit_gbex, case, method=way) for way in WAYS)]


def _results(runs: pd.DataFrame, index: list[str]) -> pd.DataFrame:
    return runs.set_index(index).drop(columns=["part", "status"])


def _against_ebm(fits: pd.DataFrame) -> pd.DataFrame:
    errors, seconds = (
        finished(fits, name)
        .pivot_table(name, CASE, "method", sort=False)
        .reindex(columns=["EBM", *WAYS])
        for name in ("1 − R²", "seconds")
    )
    columns = {"EBM 1 − R²": errors["EBM"], "EBM seconds": seconds["EBM"]}
    for way in WAYS:
        columns[f"{way} error"] = errors[way] / errors["EBM"]
        columns[f"{way} speed"] = seconds["EBM"] / seconds[way]
    return pd.DataFrame(columns)


def _fit_gbex(case: Imitated, method: str) -> Record:
    g = GBEx(method="paper" if method == "paper" else "smooth", progress=False)
    target = case.model if method == "asking" else case.logged
    seconds = seconds_of(partial(g.fit, case.train, target))
    return {"seconds": seconds, "predicted": g.predict(case.test), "fidelity": g.fidelity}


def _folds(case: Imitated) -> Record:
    """`fidelity` beside R² on rows that GBEx never got, as means over four folds.

    The folds come from the model's training rows. A tree ensemble is rougher there than on its
    test rows, and `fidelity` speaks of rows like those it was given.
    """
    X, scores = case.train, []
    for given, left_out in KFold(4).split(X):
        g = GBEx(progress=False).fit(X.iloc[given], case.model)
        scores.append((g.fidelity, r2_score(case.logged[left_out], g.predict(X.iloc[left_out]))))
    return dict(zip(("fidelity", "left-out R²"), np.mean(scores, axis=0), strict=True))


def _wide_model(X: Floats) -> Floats:
    """Every column matters, ten pairs act together, and so does one triple."""
    pairs = (X[:, :10] * np.tanh(X[:, 10:20])).sum(1)
    return np.sin(X).sum(1) * 4 / np.sqrt(X.shape[1]) + pairs + X[:, :3].prod(1) / 4


def _scale(n_rows: int, n_features: int) -> Record:
    X, g = np.random.default_rng(0).normal(size=(n_rows, n_features)), GBEx(progress=False)
    seconds = seconds_of(partial(g.fit, X, _wide_model))
    tracemalloc.start()
    GBEx(progress=False).fit(X, _wide_model)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {"seconds": seconds, "peak GB": peak / 1e9, "fidelity": g.fidelity}


def _through_shap(case: Imitated, rows: int) -> Record:
    """The seconds that explaining takes beyond the model's own, in the first call and the next."""
    import shap

    model, explained = Timed(case.model), case.test.sample(rows, replace=True, random_state=0)
    explain = partial(shap.Explainer(model, case.train, algorithm="gbex"), explained, silent=True)
    return {call: model.outside(explain) for call in ("with the fit", "once fitted")}
