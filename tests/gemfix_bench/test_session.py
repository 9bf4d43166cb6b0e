from functools import partial

import numpy as np
import pytest

from gemfix_bench import units
from gemfix_bench.measure import units_for
from gemfix_bench.methods import all_methods, backend_method
from gemfix_bench.problems import Problem
from gemfix_bench.report import GAPS, Report
from gemfix_bench.session import Session
from gemfix_bench.units import Unit
from gemfix_plugins import GemFix


def square(calls, number, stop=None):
    if number == stop:
        raise KeyboardInterrupt
    calls.append(number)
    return {"square": np.int64(number**2)}


def squares(session, calls, stop=None):
    work = [Unit({"number": k}, partial(square, calls, k, stop)) for k in range(4)]
    return session.run("Squares", work)


def test_an_interrupted_run_resumes(tmp_path):
    calls = []
    with pytest.raises(KeyboardInterrupt):
        squares(Session(store=tmp_path), calls, stop=2)
    assert squares(Session(store=tmp_path), calls)["square"].tolist() == [0, 1, 4, 9]
    assert calls == [0, 1, 2, 3]
    squares(Session(store=tmp_path, fresh=True), calls)
    assert len(calls) == 8


def test_a_damaged_stored_unit_is_run_again(tmp_path):
    squares(Session(store=tmp_path), calls := [])
    next(tmp_path.iterdir()).write_text('[{"squ')
    assert squares(Session(store=tmp_path), calls)["square"].tolist() == [0, 1, 4, 9]
    assert len(calls) == 5


def test_failures_and_missing_packages_are_listed_and_not_stored(tmp_path):
    session = Session(store=tmp_path)
    broken = Unit({"method": "broken"}, lambda: 1 / 0)
    session.run("", [broken, Unit({"method": "absent"}, dict, needs=["numpy>=99"])])
    report = session.finish(Report("", [], "", {}))
    assert report.tables[GAPS].index.tolist() == [
        ("broken", "failed: ZeroDivisionError: division by zero"),
        ("absent", "not installed: needs numpy>=99"),
    ]
    assert "Failed: broken. Not installed: absent." in report.to_html()
    assert not list(tmp_path.iterdir())


def keys(methods, weight=1.0, budget=16):
    problem = Problem.of_function({}, lambda z: z[:, 0] + weight * z[:, 1], 5)
    return {unit.labels["method"]: unit.key for unit in units_for(problem, methods, [budget], 1)}


def test_a_change_repeats_only_the_methods_that_it_touches(monkeypatch):
    methods = all_methods()
    before = keys(methods)

    def changed(**options):
        return {name for name, key in keys(methods, **options).items() if key != before[name]}

    assert not changed()
    assert changed(weight=2) == changed(budget=17) == before.keys()
    with monkeypatch.context() as patch:
        digest = units._digest
        patch.setattr(units, "_digest", lambda name: digest(name) * (name != "gemfix_plugins"))
        assert {"GEM-FIX", "GBEx"} <= changed() and "KernelSHAP" not in changed()
    version = units._version
    monkeypatch.setattr(units, "_version", lambda name: "99" if name == "shap" else version(name))
    assert "KernelSHAP" in changed() and "GEM-FIX" not in changed()


def test_a_back_ends_settings_are_part_of_the_key():
    one, two = (keys({"": backend_method(GemFix(ridge=ridge))}) for ridge in (1, 2))
    assert one != two


def test_a_packages_digest_follows_each_of_its_files(tmp_path, monkeypatch):
    (package := tmp_path / "changing").mkdir()
    (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    before = units._digest.__wrapped__("changing")
    (package / "inner.py").write_text("x = 1")
    assert units._digest.__wrapped__("changing") != before
