"""Choosing and judging models on held-out rows. `SearchCV` is its public name."""

from softhull.model_selection.search_cv import SearchCV

__all__ = ["SearchCV"]
