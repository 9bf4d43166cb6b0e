import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("captum")

from gemfix_bench.suites.captum import Network, measure  # noqa: E402


def test_all_methods_are_scored_against_the_truth():
    row = torch.linspace(0.5, 2, 6)[None]
    network = Network("product", lambda x: x[:, :3].prod(1) + x.sum(1).sin(), row, torch.arange(6))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        errors = measure(network, row, 0, 2**19)
    assert errors["GemFix"] < 0.02 < min(errors["KernelShap"], errors["ShapleyValueSampling"])
