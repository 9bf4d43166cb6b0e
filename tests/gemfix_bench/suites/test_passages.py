import pandas as pd
import pytest

from gemfix_bench.methods import OURS
from gemfix_bench.session import Session
from gemfix_bench.suites import _passages, passages

pytest.importorskip("captum")
pytest.importorskip("transformers")

from language_models import language_model, tokenizer


def test_the_quick_suite_races_on_a_table_that_captum_confirms(tmp_path, monkeypatch):
    language_model().save_pretrained(tmp_path)
    tokenizer(chat_template="{{ messages[0].content }} so").save_pretrained(tmp_path)
    question = _passages.Question("letters", "read {passages}", tuple("abcde"), "no", (0, 1))
    monkeypatch.setattr(_passages, "MODEL", str(tmp_path))
    monkeypatch.setattr(_passages, "QUESTIONS", [question])
    monkeypatch.setattr(passages, "BUDGETS", (32,))
    session = Session(size="quick")
    report = session.finish(passages.run(session))
    assert set(report.runs["status"]) == {"ok"}
    (race,) = report.tables["Time to one error"].to_dict("records")
    assert race["table's largest difference"] < 1e-4
    assert race["our error in that call"] <= 1e-3 < race["its error in that call"]
    assert "times sooner" in report.to_html()


def test_the_error_to_reach_is_the_better_peers():
    errors = [("KernelShap", 97, 0.3), ("ShapleyValueSampling", 97, 0.2)]
    errors += [(OURS, 16, 0.25), (OURS, 24, 0.19), (OURS, 32, 0.1)]
    others = dict.fromkeys(["question", "coverage", "strongest pair", "first term"], 1)
    runs = pd.DataFrame(errors, columns=["method", "evaluations", "error"]).assign(**others)
    match = passages._match(runs, 97)
    assert (match["peer"], match["our evaluations"]) == ("ShapleyValueSampling", 24)
