import pytest
from matplotlib import pyplot


@pytest.fixture(autouse=True)
def offscreen(monkeypatch):
    pyplot.switch_backend("agg")
    monkeypatch.setattr(pyplot, "show", lambda: pytest.fail("A plot called show."))
    yield
    pyplot.close("all")
