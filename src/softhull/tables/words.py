"""Free text as TF-IDF: (1 + log count) * idf for each word, scaled to length 1."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from softhull._arrays import Floats
from softhull.tables.sheet import key

MOST_WORDS = 100_000  # the commonest

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]{{2,}}")


def _words(text: str) -> list[str]:
    return _WORD.findall(key(text))


def length(texts: Sequence[str]) -> float:
    """Their mean number of words, as spaces part them."""
    unspaced = sum(len(re.findall(f"[{_UNSPACED}]", text)) for text in texts)
    return (sum(text.count(" ") + 1 for text in texts) + unspaced / 2) / max(len(texts), 1)


def vocabulary(texts: Sequence[str]) -> tuple[str, ...]:
    if not any(map(_words, texts)):
        return ()
    found = CountVectorizer(analyzer=_words, max_features=MOST_WORDS).fit(texts)
    return tuple(found.get_feature_names_out().tolist())


def counts(texts: Sequence[str], known: Sequence[str]) -> Any:
    """A row for each text, and a column for each known word."""
    counter = CountVectorizer(analyzer=_words, vocabulary=known, dtype=np.float64)
    return sp.csr_array(counter.transform(texts))


def rarity(found: Any) -> Floats:
    """Each word's idf: 1 + log((1 + rows) / (1 + rows with the word)), or 0 if none has it."""
    rows = np.bincount(found.indices, minlength=found.shape[1])
    return np.asarray((rows > 0) * (1 + np.log((1 + found.shape[0]) / (1 + rows))))


def weighted(found: Any, idf: Sequence[float]) -> Any:
    values = (1 + np.log(found.data)) * np.asarray(idf)[found.indices]
    return normalize(sp.csr_array((values, found.indices, found.indptr), found.shape))
