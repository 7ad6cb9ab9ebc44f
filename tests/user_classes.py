"""A subclass as users write them. A stored pickle names it, so it stays in this module."""

from softhull import SVC


class ByWidth(SVC):
    def __init__(self, width=1.0):
        super().__init__()
        self.width = width

    def fit(self, X, y):
        self.gamma = self.width**-2
        self.rows_seen_ = len(X)
        return super().fit(X, y)
