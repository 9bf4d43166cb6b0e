import numpy as np
import pytest

from gemfix_bench.timing import race


@pytest.fixture
def runner(monkeypatch):
    """Makes a method with a known error and cost, on a clock that only it moves."""
    now = [0.0]
    monkeypatch.setattr(race, "process_time", lambda: now[0])

    def make(error, cost):
        def run(budget, which):
            now[0] += 2 * cost * budget
            return np.full((2, 3), 1 + error(budget))[which]

        return run

    return make


@pytest.mark.parametrize("needed", [20, 100, 128, 700, 3000])
def test_each_method_is_timed_at_the_first_peers_error(runner, needed):
    peers = {
        "first": runner(lambda n: n**-0.5, 1),
        "worse": runner(lambda n: 2 * n**-0.5, 1),
        "better": runner(lambda n: n**-0.5 / 3, 2),
    }
    ours = runner(lambda n: needed / n / 32, 5)
    found = race.Race(ours, peers, 1024, np.ones((2, 3))).run()
    assert [lap["error"] for lap in found] == pytest.approx([1 / 32] * 4)
    assert [lap["seconds"] for lap in found] == pytest.approx([1024, 4096, 2048 / 9, 5 * needed])


def test_a_peer_at_the_floor_is_not_charged_for_its_surplus(runner):
    peer = runner(lambda n: 0.1 / n, 1)
    laps = race.Race(peer, {"peer": peer}, 1024, np.ones((2, 3))).of_peers()
    assert 100 <= laps["peer"].seconds <= 128
