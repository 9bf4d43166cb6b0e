import numpy as np
import pytest

from gemfix_plugins.text import SegmentImputer, for_each_text
from gemfix_plugins.text.spans import spans_of


def cut(text, segments):
    return [text[start:end] for start, end in spans_of(text, segments)]


def without(text, segments, absent, **options):
    imputer = SegmentImputer(text, segments, **options)
    coalition = np.ones((1, len(imputer.pieces)), bool)
    coalition[0, np.flatnonzero(imputer.removable)[absent]] = False
    return imputer.impute(text, coalition, np.zeros(1, int))[0]


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Lee paid $3.50 at 5 p.m. on Jan. 3.| Was it dear?!| No.| It was not.",
        "J. K. Rowling saw the U.S. Army in St. Louis.| She left the U.S.| Then she wrote.",
        "Fruit, e.g. Pears, figs etc. are good.| So is Acme Inc.| Buy it.",
        "it was good .| it was long.| i left",
        '"Really?" he asked.| "Yes."| He left... and came back…| Good.',
        "See a.com/b?c=1 now.| It is known.[12]| Next.",
        "A line that\nruns on.|\nA heading|\r\n\r\nand a paragraph|\n1. First|\n2. Second",
        "我喜欢猫。|你呢？|“很好！”|价格是3.5元。",
        "「行く。」と言った。|次です。",
        "यह ठीक है।| वह नहीं।| هل أنت بخير؟| نعم.",
        "Cafe\u0301 is open! 👨‍👩‍👧🎉| E\u0301tienne came.",
    ],
)
def test_sentences(marked):
    expected = [sentence.strip() for sentence in marked.split("|")]
    assert cut(marked.replace("|", ""), "sentences") == expected


def test_words():
    expected = ["Don't", "pay", "3.50", "cafe\u0301", "👨‍👩‍👧", "🇩🇪", "猫", "狗", "नमस्ते"]
    assert cut("Don't pay 3.50, cafe\u0301 👨‍👩‍👧🇩🇪 猫狗。(नमस्ते)", "words") == expected


@pytest.mark.parametrize("segments", ["sentences", "words", str.split, []])
@pytest.mark.parametrize("text", ["", " \n", "?!", "  a.\tB b!\0 ", "猫。\ud800"])
def test_the_pieces_and_the_full_coalition_are_the_text(text, segments):
    assert "".join(SegmentImputer(text, segments).pieces) == without(text, segments, []) == text


def test_text_outside_the_spans_stays():
    text, passages = "Q:  who?\r\n[1] a b\n[2] a b\n\tA: ", ["a b", "a b"]
    assert spans_of(text, passages) == spans_of(text, np.array([[22, 25], [14, 17]]))
    assert without(text, passages, [0]) == "Q:  who?\r\n[1] \n[2] a b\n\tA: "
    assert without(text, passages, [0, 1], mask="_") == "Q:  who?\r\n[1] _\n[2] _\n\tA: "


@pytest.mark.parametrize(
    ("text", "segments", "absent", "options", "expected"),
    [
        ("One. Two. Three.", "sentences", [0, 1], {}, "Three."),
        ("One. Two.\nThree.", "sentences", [1], {}, "One. \nThree."),
        ("One. Two. Three.", "sentences", [0, 1], {"mask": "_"}, "_ _ Three."),
        ("One. Two. Three.", "sentences", [0, 1], {"mask": "_", "collapses": True}, "_ Three."),
        ("一。二。三。", "sentences", [1], {}, "一。三。"),
        ("not bad, really", "words", [1], {}, "not , really"),
        ("one two three", [" two "], [0], {}, "one three"),
        ("one two three", [" two "], [0], {"mask": "X"}, "one X three"),
        ("one two three", [" two", " "], [0, 1], {}, "one three"),
        ("one,two", [","], [0], {}, "one two"),
        ("ACGT", list, [1], {}, "AGT"),
    ],
)
def test_removal(text, segments, absent, options, expected):
    assert without(text, segments, absent, **options) == expected


@pytest.mark.parametrize(
    ("segments", "cause"),
    [
        ([(0, 3), (2, 5)], "overlap"),
        ([(0, 8)], "<= 7"),
        ([(-1, 2)], "0 <= start"),
        ([(2, 2)], "start < end"),
        ([(0.0, 2.0)], "Got the entry"),
        ((0, 2), "Got the entry"),
        (["two", "one"], "in its order"),
        ("lines", "must be"),
        (4, "must be"),
        (iter([(0, 3)]), "an iterator"),
        (str.upper, "must be"),
        ([[(0, 1)], [(0, 2)]], "2 texts, but 1"),
    ],
)
def test_bad_segments_are_refused(segments, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        spans_of("one two", *for_each_text(segments, 1))
