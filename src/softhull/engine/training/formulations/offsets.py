"""Where along the normal the boundary goes."""

import math

import numpy as np

from softhull._arrays import Floats, dot

NAMES = ("margin", "midpoint", "min_error", "bayes")


def intercept(name: str, g: Floats, y: Floats, weight: Floats, coef: Floats) -> float:
    """For g = w.x and the dual coefficients, by any rule but "margin", which the solver gives."""
    size = np.abs(coef)
    middle = dot(size, g) / float(size.sum())  # halfway between the hulls' nearest points
    if name == "min_error":
        return -_fewest_errors(g, y, weight, middle)
    if name == "bayes":
        return -_gaussian(g, y, weight, middle)
    return -middle


def _fewest_errors(g: Floats, y: Floats, weight: Floats, middle: float) -> float:
    """The middle of the gap with the least weighted error; of several, the one nearest `middle`."""
    order = np.argsort(g)
    g = g[order]
    reach = float(np.ptp(g)) or 1.0
    # Below all rows the error is the negatives' weight. Passing a row adds its signed weight.
    errors = np.append(0, np.cumsum((weight * y)[order]))
    below = np.append(g[0] - reach, g)
    above = np.append(g, g[-1] + reach)
    errors[above - below <= 1e-9 * reach] = math.inf  # rows tied but for rounding cannot be parted
    best = np.flatnonzero(errors <= errors.min() + 1e-12 * weight.sum())
    nearest = best[np.maximum(below[best] - middle, middle - above[best]).argmin()]
    return float(below[nearest] + above[nearest]) / 2


def _gaussian(g: Floats, y: Floats, weight: Floats, middle: float) -> float:
    """The local minimum of the error if each class's g is Gaussian, or else `middle`."""
    moments = []
    for side in (y > 0, y < 0):
        total = float(weight[side].sum())
        mean = dot(weight[side], g[side]) / total
        moments.append((total, mean, dot(weight[side], (g[side] - mean) ** 2) / total))
    (p_up, m_up, v_up), (p_down, m_down, v_down) = moments
    gap = m_up - m_down
    if not gap > 0 or min(v_up, v_down) <= 1e-18 * gap * gap:
        return middle
    a = 1 / v_down - 1 / v_up
    b = gap / v_up
    d = math.log(v_down / v_up) + 2 * math.log(p_up / p_down) - gap * b
    return m_down - d / (b + math.sqrt(b * b - a * d)) if b * b > a * d else middle
