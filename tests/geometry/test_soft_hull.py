import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import blobs
from scipy.optimize import linprog

from softhull import NuSVC
from softhull.geometry import SoftHull, describe

TRIANGLE = [[0, 0], [1, 0], [0, 1]]


@pytest.mark.parametrize(
    ("mu", "twelfths"),
    [
        (1 / 3, [[4, 4]]),
        (5 / 12, [[2, 5], [5, 2], [5, 5]]),
        (1 / 2, [[0, 6], [6, 0], [6, 6]]),
        (3 / 4, [[0, 3], [3, 0], [9, 0], [9, 3], [3, 9], [0, 9]]),
        (1, [[0, 0], [12, 0], [0, 12]]),
        (np.inf, [[0, 0], [12, 0], [0, 12]]),
        ([1, 0.5, 0], [[0, 0], [6, 0]]),
    ],
)
def test_the_triangle_shrinks(mu, twelfths):
    assert_allclose(12 * SoftHull(TRIANGLE, mu).vertices(), twelfths, atol=1e-12)


@pytest.mark.parametrize("grid", [False, True])
@pytest.mark.parametrize("count", [12, 900])
def test_the_polygon_has_every_extreme_point_and_only_corners(count, grid):
    random = np.random.default_rng(0)
    points = random.normal(size=(count, 2))
    points, mu = (
        (np.round(2 * points), 4 / count) if grid else (points, random.uniform(0, 8 / count, count))
    )
    hull = SoftHull(points, mu)
    corners = hull.vertices()
    for angle in np.arange(400) * np.pi / 200:
        direction = np.array([np.cos(angle), np.sin(angle)])
        assert_allclose(
            (corners @ direction).max(), hull.extreme_point(direction) @ direction, atol=1e-11
        )
    edges = np.roll(corners, -1, axis=0) - corners
    edges /= np.linalg.norm(edges, axis=1, keepdims=True)
    following = np.roll(edges, -1, axis=0)
    assert (edges[:, 0] * following[:, 1] - edges[:, 1] * following[:, 0] > 1e-9).all()


def test_extreme_points_solve_the_linear_programme():
    random = np.random.default_rng(1)
    points, mu, direction = (
        random.normal(size=(30, 5)),
        random.uniform(0, 0.2, 30),
        random.normal(size=5),
    )
    best = linprog(-points @ direction, A_eq=np.ones((1, 30)), b_eq=[1], bounds=np.c_[0 * mu, mu])
    assert_allclose(SoftHull(points, mu).extreme_point(direction), best.x @ points)


@pytest.mark.parametrize("count", [3, 40, 2000])
@pytest.mark.parametrize("width", [1, 2, 6])
def test_membership_at_the_boundary(count, width):
    random = np.random.default_rng(2)
    scale = 10.0 ** np.arange(width)
    hull = SoftHull(random.normal(size=(count, width)) * scale + 1000, 2.5 / count)
    centre = hull.points.mean(axis=0)
    assert hull.contains(centre)
    for direction in random.normal(size=(5, width)) / scale:
        outward = hull.extreme_point(direction) - centre
        inside = [hull.contains(centre + share * outward) for share in (0.999, 1, 1.001, 50)]
        assert inside == [True, True, False, False]


def test_nearest_points():
    hull = SoftHull(TRIANGLE, 3 / 4)
    nearest = hull.nearest([2, 2])
    assert_allclose(
        [*nearest.point, *nearest.other, nearest.distance], [0.5, 0.5, 2, 2, 1.5 * 2**0.5]
    )
    assert_allclose(hull.nearest([-1, -1]).point, [1 / 8, 1 / 8])
    shared, same = hull.nearest(SoftHull(np.array(TRIANGLE) + 0.2, 1))
    assert_allclose(shared, same, atol=1e-8)
    assert hull.contains(shared)


@pytest.mark.parametrize("count", [40, 3000])
def test_two_hulls_are_joined_by_the_nu_svm(count):
    X, y = blobs(0, count, count, 3)
    fitted = describe(NuSVC(nu=0.5, kernel="linear").fit(X, y), X, y)
    nearest = SoftHull(X[y == 0], 2 / count).nearest(SoftHull(X[y == 1], 2 / count))
    assert_allclose(nearest, fitted.nearest_points, atol=1e-6)


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda: SoftHull(TRIANGLE, 0.3), "empty.*at least 1/3"),
        (lambda: SoftHull(TRIANGLE, [1, 1]), "one number or 3"),
        (lambda: SoftHull(TRIANGLE, np.nan), "NaN"),
        (lambda: SoftHull([[0, np.inf]], 1), "finite"),
        (lambda: SoftHull(np.eye(3), 1).vertices(), "two dimensions"),
        (lambda: SoftHull(TRIANGLE, 1).contains([1, 2, 3]), "2 finite coordinates"),
        (lambda: SoftHull(TRIANGLE, 1).nearest(SoftHull(np.eye(3), 1)), "2 finite coordinates"),
    ],
)
def test_misuse(action, cause):
    with pytest.raises(ValueError, match=cause):
        action()
