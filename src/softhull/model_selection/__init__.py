"""Choosing and judging models on held-out rows."""

from softhull.model_selection.permutations import permutation_test_score
from softhull.model_selection.search_cv import SearchCV
from softhull.model_selection.subsets import subset_scores
from softhull.model_selection.validation import cross_val_predict, cross_val_score, cross_validate

__all__ = [
    "SearchCV",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "permutation_test_score",
    "subset_scores",
]
