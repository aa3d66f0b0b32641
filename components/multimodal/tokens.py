"""Split a shop's text into words, in English or Japanese, and join words into text again."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

from modelyard.components.features.text import CJK

LONGEST_TEXT = 2000
JAPANESE = re.compile(f"[{CJK}々。、「」『』【】]")
KATAKANA = re.compile("[ァ-ヺー]+")
LATIN_LETTER_AND_KATAKANA = re.compile("[A-Za-z]?[ァ-ヺー]+")
_SPACED_WORD = re.compile(r"\w+(?:[-'’&./+]\w+)*%?|[^\w\s]")
_PLURAL = re.compile(r"(?<=[a-z]{3})(?:es|(?<!s)s|e)$")


@cache
def _dictionary() -> Any:
    import sudachipy

    return sudachipy.Dictionary()


def _morphemes(text: str) -> Any:
    return _dictionary().tokenizer().tokenize(text)  # A tokenizer cannot be shared between threads.


def pieces(text: str, own_words: Sequence[str] = ()) -> list[str]:
    """The smallest units. Each of the shop's `own_words` is one, wherever it appears."""
    text = unicodedata.normalize("NFKC", text[:LONGEST_TEXT])
    found: list[str] = []
    for number, stretch in enumerate(_any_of(tuple(own_words)).split(text) if own_words else [text]):
        if number % 2:
            found.append(stretch)
            continue
        for chunk in stretch.split():
            is_japanese = JAPANESE.search(chunk)
            found += [part.surface() for part in _morphemes(chunk)] if is_japanese else _SPACED_WORD.findall(chunk)
    return [piece for piece in found if piece.strip()]


@cache
def _any_of(own_words: tuple[str, ...]) -> re.Pattern[str]:
    choices = "|".join(re.escape(word) for word in sorted(own_words, key=len, reverse=True))
    return re.compile(f"(?<![A-Za-z])({choices})(?![a-z])")


def with_whole_katakana(parts: Sequence[str], own_words: Sequence[str] = ()) -> list[str]:
    """A general dictionary cuts fashion's loanwords at odd places, so a run of katakana is one word."""
    merged: list[str] = []
    for part in parts:
        continues = merged and KATAKANA.fullmatch(part) and LATIN_LETTER_AND_KATAKANA.fullmatch(merged[-1] + part)
        if continues and part not in own_words and merged[-1] not in own_words:
            merged[-1] += part
        else:
            merged.append(part)
    return merged


def words(text: str, own_words: Sequence[str] = ()) -> list[str]:
    chunks = [text] if text.isascii() else text.split()
    return [word for chunk in chunks for word in with_whole_katakana(pieces(chunk, own_words), own_words)]


def stem(word: str) -> str:
    """One spelling for "T-shirt", "Tshirts" and "t shirt". It is empty for punctuation."""
    return _PLURAL.sub("", re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", word).casefold()))


def is_proper_noun(word: str) -> bool:
    """Of a Japanese word: whether the dictionary knows it as a company's, a product's or a person's name."""
    kinds = [part.part_of_speech() for part in _morphemes(word)]
    return any(kind[1] == "固有名詞" and kind[2] != "地名" for kind in kinds)


def joined(parts: Sequence[str]) -> str:
    """With spaces only where the language has them."""
    text = ""
    for part in parts:
        touches = not text or JAPANESE.match(text[-1]) or JAPANESE.match(part) or part in ",.!?:;)" or text[-1] == "("
        text += part if touches else f" {part}"
    return text
