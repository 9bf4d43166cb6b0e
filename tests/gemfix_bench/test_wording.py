from gemfix_bench.wording import counted, listed, times_lower


def test_phrases_read_well_for_any_number():
    assert [listed("ABC"[:count]) for count in range(4)] == ["none", "A", "A and B", "A, B and C"]
    assert [counted(number, "row") for number in (0, 0.5, 1.0, 2048)] == [
        "0 rows",
        "0.5 rows",
        "1 row",
        "2,048 rows",
    ]
    assert [times_lower(ratio) for ratio in (0.5, 1.02, 3)] == [
        "2.0 times higher than",
        "level with",
        "3.0 times lower than",
    ]
