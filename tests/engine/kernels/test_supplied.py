"""Kernel functions take rows of any kind and length."""

from collections import deque

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from softhull import SVC, SearchCV, certify
from softhull.engine.kernels import supplied

WORDS = ["a" * (k % 7) + "b" * (k % 5) + "c" * (k % 3) for k in range(1, 41)]
Y = np.array([word.count("a") > word.count("b") for word in WORDS])
NEW = ["aaaaaaaaaab", "b", "abc", "ccbbbbbbbbbbbba", "aab"]


def by_position(A, B):
    """It reads A[i], as functions written for scikit-learn do."""
    a, b = ([[list(M[i]).count(c) for c in "abc"] for i in range(len(M))] for M in (A, B))
    return np.exp(-0.1 * np.abs(np.array(a)[:, None] - b).sum(axis=2))


FORMS = {
    "strings": list,
    "ragged lists": lambda words: [list(word) for word in words],
    "ragged arrays": lambda words: np.array([np.array(list(w)) for w in words], object),
    "tuples": lambda words: tuple(map(tuple, words)),
    "deque": deque,
    "series": pd.Series,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("C", [0.01, 10])  # At the first, all rows of one class support.
def test_the_model_is_the_precomputed_one(form, in_blocks, C, monkeypatch):
    if in_blocks:
        monkeypatch.setattr(supplied, "_ENTRIES_PER_CALL", 90)
    rows, weight = FORMS[form](WORDS), np.arange(40) != (5 if in_blocks else -1)
    model = SVC(kernel=by_position, C=C, cache_size=1e-6 if in_blocks else 9).fit(rows, Y, weight)
    plain = SVC(kernel="precomputed", C=C).fit(by_position(WORDS, WORDS), Y, weight)
    expected = plain.decision_function(by_position(NEW, WORDS))
    assert_allclose(model.decision_function(FORMS[form](NEW)), expected, atol=1e-7)
    assert certify(model, rows, Y, weight).converged


def test_a_series_in_which_every_row_supports():
    y = np.arange(40) % 2
    model = SVC(kernel=by_position, C=1e-3).fit(pd.Series(WORDS), y)
    plain = SVC(kernel=by_position, C=1e-3).fit(WORDS, y)
    assert len(model.support_) == 40
    assert_allclose(model.decision_function(pd.Series(NEW)), plain.decision_function(NEW))


def test_labels_of_rows_reach_the_function():
    K = by_position(WORDS, WORDS)
    model = SVC(kernel=lambda A, B: K[np.ix_(A.index, B.index)]).fit(pd.Series(WORDS), Y)
    expected = SVC(kernel="precomputed").fit(K, Y).decision_function(K[30:])
    assert_allclose(model.decision_function(pd.Series(WORDS)[30:]), expected, atol=1e-7)


def test_token_sets_and_series_of_another_length():
    def shared(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    sets = [set(range(3 * (k % 2), 3 * (k % 2) + 2 + k % 3)) for k in range(30)]
    search = SearchCV(SVC(kernel=shared), {"C": [1, 9]}).fit(sets, np.arange(30) % 2)
    assert search.predict([{0, 1}, {4, 5, 6, 7, 8}]).tolist() == [0, 1]
    model = SVC(kernel=shared).fit(np.array([[0, 1], [4, 5]]), [0, 1])
    assert model.n_features_in_ == 2 and model.predict(np.array([[4, 5, 6]])) == 1
