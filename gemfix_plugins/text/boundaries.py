"""Where a text's words and sentences are, in any script."""

from itertools import pairwise

import regex

Span = tuple[int, int]

_WORD_BOUNDARY = regex.compile(r"\b", regex.WORD | regex.V1)
_EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]"
_CONTENT = regex.compile(rf"[\p{{L}}\p{{N}}]|{_EMOJI}")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_POSSIBLE_END = regex.compile(
    rf"""
    (?P<stop> [\p{{SB=STerm}}\p{{SB=ATerm}}…]+ ) \p{{M}}*
    (?P<closers> (?: [\p{{Pe}}\p{{Pf}}"'] | \p{{Pi}}(?!\S) | \[\d+\] )* )
    (?: \ * (?={_EMOJI}) \X )*
    | (?P<lines> (?: (?: \r\n | [\n\r\v\f\x85\u2028\u2029] ) [\ \t]* )+ )
    """,
    regex.VERBOSE,
)
_LAST_WORD = regex.compile(r"(?r)[\w.]*")
_NEXT_WORD = regex.compile(r"(\s*)(\w+|\S?)")
_LIST_NUMBER = regex.compile(r"(?<=(?:^|\n)[ \t]*\d{1,2})")
_INITIALS = regex.compile(r"\p{Lu}|(?:\p{L}{1,2}\.)+\p{L}")

# Abbreviations, by what shows that their full stop also ends a sentence: nothing, a capital,
# or anything but a digit.
_NEVER_LAST = regex.compile(
    r"mrs?|ms|messrs|dr|prof|rev|hon|capt|lt|col|sgt|gov|sen|mt|vs|cf|viz|e\.g|i\.e|approx"
    r"|mme|mlle|sra|dra|hr|fr|bzw|vgl|z\.b|d\.h",
    regex.IGNORECASE,
)
_SOMETIMES_LAST = regex.compile(
    r"etc|inc|ltd|co|corp|jr|sr|st|al|ave|dept|est|ft|lbs?|oz|gen|usw|ca|[a-z]", regex.IGNORECASE
)
_BEFORE_NUMBERS = regex.compile(
    r"nos?|nr|figs?|eqs?|vol|pp|ch|sec|art|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec",
    regex.IGNORECASE,
)
# After initials a capital proves nothing, as in "the U.S. Army", but these words do.
_OPENERS = regex.compile(
    r"A|An|The|This|That|These|Those|There|Then|I|It|Its|He|His|She|Her|We|Our|You|They|Their"
    r"|And|But|So|If|In|On|At|As|For|After|However|What|When|Where|Which|Who|Why|How"
)


def has_content(text: str) -> bool:
    """Whether there is a letter, a digit or an emoji, and not only space and punctuation."""
    return _CONTENT.search(text) is not None


def is_unspaced(char: str) -> bool:
    """Whether this is of a script that puts no spaces between words."""
    return _UNSPACED.match(char) is not None


def words(text: str) -> list[Span]:
    """Words, numbers and emoji by Unicode's word boundaries (UAX 29).

    Examples
    --------
    >>> words("Isn't it 3.5?")
    [(0, 5), (6, 8), (9, 12)]
    """
    cuts = [0, *(found.start() for found in _WORD_BOUNDARY.finditer(text)), len(text)]
    return [(start, end) for start, end in pairwise(cuts) if has_content(text[start:end])]


def sentences(text: str) -> list[Span]:
    """Sentences without the white space between them. A line ends one, unless it runs on.

    Unicode's own rules would end one at "Dr." and at each wrapped line, and none in lower case.

    Examples
    --------
    >>> sentences("Dr. Lee paid 3.50. Good!")
    [(0, 18), (19, 24)]
    """
    ends = [end.end() for end in _POSSIBLE_END.finditer(text) if _is_end(text, end)]
    spans: list[Span] = []
    for start, end in pairwise([0, *ends, len(text)]):
        piece = text[start:end]
        start, end = end - len(piece.lstrip()), start + len(piece.rstrip())
        if has_content(piece):
            spans.append((start, end))
        elif spans and piece.strip():  # stray punctuation
            spans[-1] = (spans[-1][0], end)
    return spans


def _is_end(text: str, end: regex.Match) -> bool:
    space, following = _NEXT_WORD.match(text, end.end()).groups()
    runs_on = following[:1].islower()
    if end["lines"]:
        return not runs_on or len(end["lines"].splitlines()) > 1
    stop = end["stop"]
    if not stop.isascii() and stop[-1] not in "…．":  # such as 。 and ।, which mean nothing else
        return not (end["closers"] and (runs_on or following.startswith(("と", "って"))))
    if not space:
        return is_unspaced(following)
    if stop != "." or end["closers"]:
        trails_off = stop.endswith(("..", "…"))
        return not (runs_on and (trails_off or end["closers"]))
    return not _is_abbreviation(text, end.start(), following)


def _is_abbreviation(text: str, stop: int, following: str) -> bool:
    word = _LAST_WORD.match(text, 0, stop)[0]
    if _NEVER_LAST.fullmatch(word) or _LIST_NUMBER.match(text, stop):
        return True
    if word == "St" or (_INITIALS.fullmatch(word) and not word.islower() and word != "I"):
        return not _OPENERS.fullmatch(following)
    if _SOMETIMES_LAST.fullmatch(word) or _INITIALS.fullmatch(word):
        return not following[:1].isupper()
    return bool(_BEFORE_NUMBERS.fullmatch(word)) and following[:1].isdigit()
