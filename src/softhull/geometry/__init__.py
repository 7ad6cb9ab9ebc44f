"""A nu-SVM joins the nearest points of two soft convex hulls. These are tools for that picture."""

from softhull.geometry.description import describe
from softhull.geometry.hull import SoftHull
from softhull.geometry.nu import nu_path, nu_range

__all__ = ["SoftHull", "describe", "nu_path", "nu_range"]
