"""Pictures of models, searches and reasons. Each function takes `ax=` and returns the axes."""

from softhull.plot.reasons import contributions
from softhull.plot.regions import boundary
from softhull.plot.searches import search
from softhull.plot.soft_hulls import hulls, path

__all__ = ["boundary", "contributions", "hulls", "path", "search"]
