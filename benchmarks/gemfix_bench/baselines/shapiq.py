"""shapiq's estimators, with paired sampling where they offer it.

Most came with shapiq 1.8, which needs Python 3.12.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from joblib import parallel_config

from gemfix_bench.methods import Estimator, Method, hookimpl, on_active_players
from gemfix_plugins.arrays import Floats

RECENT = "shapiq>=1.8"


@hookimpl
def gemfix_baselines() -> dict[str, Method]:
    return {
        "Unbiased KernelSHAP": Method(
            _estimator("UnbiasedKernelSHAP", pairing_trick=True), needs=["shapiq"]
        ),
        "LeverageSHAP": Method(_estimator("LeverageSHAP"), needs=[RECENT]),
        "RegressionMSR": Method(_estimator("RegressionMSR", index="SV"), needs=[RECENT, "xgboost"]),
        "OddSHAP": Method(_estimator("OddSHAP"), needs=[RECENT, "lightgbm"]),
        "ProxySHAP": Method(
            _estimator("ProxySHAP", index="SV", max_order=1),
            _pairs("ProxySHAP"),
            needs=[RECENT, "xgboost"],
        ),
        "ProxySPEX": Method(
            _estimator("ProxySPEX", index="SV", max_order=1),
            _pairs("ProxySPEX"),
            needs=["shapiq", "lightgbm"],
            slow=True,  # it searches a grid of proxies
        ),
        "ShaplEIG": Method(
            _estimator("ShaplEIG", show_progress=False),
            needs=[RECENT, "botorch"],
            slow=True,
            on_request=True,
        ),
        "KernelSHAP-IQ": Method(pairs=_pairs("KernelSHAPIQ", pairing_trick=True), needs=["shapiq"]),
        "SVARM-IQ": Method(pairs=_pairs("SVARMIQ", pairing_trick=True), needs=["shapiq"]),
    }


def _estimator(name: str, **options: Any) -> Estimator:
    return on_active_players(partial(_approximate, name, options))


def _pairs(name: str, **options: Any) -> Estimator:
    return _estimator(name, index="SII", max_order=2, **options)


def _approximate(
    name: str, options: dict[str, Any], value: Callable, count: int, budget: int, seed: int
) -> Floats:
    from shapiq import approximator

    peer = getattr(approximator, name)(n=count, random_state=seed, **options)
    with parallel_config(backend="sequential"):  # the time of worker processes would go uncounted
        return peer.approximate(budget, value).get_n_order_values(options.get("max_order", 1))
