"""Free text as TF-IDF: (1 + log count) * idf for each word, scaled to length 1."""

import re
from collections.abc import Sequence
from typing import cast

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from softhull._arrays import Floats, Indices, Sparse
from softhull.encoding.spelling import key

MOST_WORDS = 100_000  # the commonest

# A word that only one row has teaches nothing, and may be a name or an account's number.
_LEAST_ROWS = 2

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]{{2,}}")


def _words(text: str) -> list[str]:
    return _WORD.findall(key(text))


def length(texts: Sequence[str]) -> float:
    """Their mean number of words, as spaces part them."""
    unspaced = sum(len(re.findall(f"[{_UNSPACED}]", text)) for text in texts)
    return (sum(text.count(" ") + 1 for text in texts) + unspaced / 2) / max(len(texts), 1)


def vocabulary(texts: Sequence[str], copies: Indices) -> tuple[str, ...]:
    """The words that several rows have. `copies` has the number of rows with each text."""
    if not any(map(_words, texts)):
        return ()
    counter = CountVectorizer(analyzer=_words, binary=True)
    rows = counter.fit_transform(texts).T @ copies
    commonest = np.sort(np.argsort(-rows, kind="stable")[:MOST_WORDS])
    known = commonest[rows[commonest] >= _LEAST_ROWS]
    return tuple(counter.get_feature_names_out()[known].tolist())


def counts(texts: Sequence[str], known: Sequence[str]) -> Sparse:
    """A row for each text, and a column for each known word."""
    counter = CountVectorizer(analyzer=_words, vocabulary=known, dtype=np.float64)
    return cast(Sparse, sp.csr_array(counter.transform(texts)))


def rarity(found: Sparse) -> Floats:
    """Each word's idf: 1 + log((1 + rows) / (1 + rows with the word)), or 0 if too few have it."""
    rows = np.bincount(found.indices, minlength=found.shape[1])
    return np.asarray((rows >= _LEAST_ROWS) * (1 + np.log((1 + found.shape[0]) / (1 + rows))))


def weighted(found: Sparse, idf: Sequence[float]) -> Sparse:
    values = (1 + np.log(found.data)) * np.asarray(idf)[found.indices]
    return cast(Sparse, normalize(sp.csr_array((values, found.indices, found.indptr), found.shape)))
