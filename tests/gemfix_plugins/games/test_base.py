import numpy as np
import pytest

from toy_games import Plain


@pytest.mark.parametrize(
    ("values", "base_value", "message"),
    [
        (np.ones(2), [0], r"values needs the shape \(players, outputs\)"),
        (np.ones((2, 1)), 0, r"base_value needs the shape \(outputs\)"),
    ],
)
def test_a_result_without_the_output_axis_is_refused(values, base_value, message):
    with pytest.raises(ValueError, match=message):
        Plain(np.sum, 2).result(values=values, base_value=base_value, evaluations=2)
