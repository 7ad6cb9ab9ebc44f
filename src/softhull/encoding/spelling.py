"""When two texts are the same word or category."""

import re
import unicodedata


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def key(text: str) -> str:
    """Equal for texts that differ only in letter case, spacing or the coding of accents."""
    if text.isascii() and text.isalnum():
        return text.lower()
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def category_key(word: str) -> str:
    """3 and 3.0 are one category, as are 'Yes.' and 'yes'."""
    word = key(word)
    if word.endswith(".") and word[-2:-1].isalpha():
        return word[:-1]
    return re.sub(r"^\+?(-?)0*(\d+)([.,]0{1,2})?$", r"\1\2", word) if word[-1:].isdigit() else word
