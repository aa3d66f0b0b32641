"""Give a title one spelling, keeping what tells masters apart: seasons, episodes, codes and marks."""

import re
import unicodedata
from typing import NamedTuple

LONGEST = 200
RERUN = "[再]"

_KANJI_DIGITS = "〇一二三四五六七八九"
_COUNT = rf"(\d{{1,4}}|[{_KANJI_DIGITS}十百]{{1,5}})"
_ROMAN = {"ii": 2, "iii": 3, "iv": 4, "vi": 6, "vii": 7, "viii": 8}
_BEFORE_NFKC = {
    # NFKC would turn a squared mark into a bare character, and a Roman numeral into letters.
    **{code: f"[{unicodedata.normalize('NFKC', chr(code))}]" for code in range(0x1F210, 0x1F23C)},
    **{first + n: f" s{n + 1} " for first in (0x2160, 0x2170) for n in range(12)},
    **dict.fromkeys(map(ord, "〜∼〰"), "~"),
    **dict.fromkeys(map(ord, "‐–—―−"), "-"),
    ord("♯"): "#",
    ord("’"): "'",
}
_MARK = re.compile(r"[\[(【<〈]([再新終字二生初解])(?:放送)?[\])】>〉]")
_SEASON = re.compile(
    rf"第 ?{_COUNT} ?(?:期|部|シーズン|シリーズ|クール)|(?:シーズン|シリーズ|season|series) ?{_COUNT}"
    r"|(\d\d?)(?:st|nd|rd|th) ?(?:season|series|シーズン)|(\d\d?)期|(?<![a-z0-9])s(\d\d?)(?=e\d|[^a-z0-9]|$)"
    rf"|(?<![a-z0-9])({'|'.join(_ROMAN)})(?![a-z0-9])"
)
_EPISODE = re.compile(
    rf"(?:#|(?<![a-z])(?:episode|ep\.?) ?|(?<=s\d )e|(?<=s\d\d )e)(\d{{1,4}})(?!\d)(?: ?[~,・-] ?#?\d+)*"
    rf"|第? ?{_COUNT}(?: ?[~-] ?\d+)? ?話(?!題)|第 ?{_COUNT} ?回"
)


class Title(NamedTuple):
    text: str
    """With seasons spelled s2, marks spelled [再], and no episode number."""
    season: int
    episode: int
    """Each 0 if there is none."""


def plain(text: str) -> str:
    unified = unicodedata.normalize("NFKC", text[:LONGEST].translate(_BEFORE_NFKC)).casefold()
    return " ".join(_MARK.sub(r"[\1]", unified).replace("再放送", RERUN).split())


def _number(found: re.Match[str]) -> int:
    written = next(group for group in found.groups() if group)
    if written.isdecimal() or written in _ROMAN:
        return _ROMAN.get(written) or int(written)
    total = digits = 0
    for character in written:
        if character in _KANJI_DIGITS:
            digits = 10 * digits + _KANJI_DIGITS.index(character)
        else:
            total, digits = total + (digits or 1) * (10 if character == "十" else 100), 0
    return total + digits


def read_title(text: str) -> Title:
    text = plain(text)
    season = _SEASON.search(text)
    text = _SEASON.sub(lambda found: f" s{_number(found)} ", text) if season else text
    episode = _EPISODE.search(text)
    text = _EPISODE.sub(" ", text) if episode else text
    return Title(" ".join(text.split()), _number(season) if season else 0, _number(episode) if episode else 0)
