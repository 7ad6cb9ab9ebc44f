import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from problems import blobs, data_for
from scipy.spatial.distance import pdist
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC, SVDD, SVR, NuSVC, SearchCV, explain, plot
from softhull.geometry import SoftHull, describe, nu_path, nu_range
from softhull.geometry.projection import on_plane

matplotlib.use("agg")


@pytest.fixture
def ax():
    figure, axes = plt.subplots()
    yield axes
    figure.canvas.draw()
    plt.close("all")


def drawn(ax, label):
    return next(line for line in ax.lines if line.get_label() == label)


def test_hulls_in_the_plane_of_the_data(ax):
    X, y = blobs(0, 40, 30, 3)
    model = NuSVC(nu=0.4, kernel="linear", offset="midpoint").fit(X, y)
    assert plot.hulls(model, X, y, ax=ax) is ax
    found = describe(model, X, y)
    assert_allclose(drawn(ax, "nearest points").get_xydata(), found.nearest_points)
    assert_allclose(ax.patches[0].get_xy()[0], SoftHull(X[y == 0], found.mu).vertices()[0])
    line = drawn(ax, "boundary")
    assert_allclose(model.decision_function([line.get_xy1(), line.get_xy2()]), 0, atol=1e-9)
    usual = NuSVC(nu=0.4, kernel="linear").fit(X, y)
    assert_allclose(np.abs(usual.decision_function([drawn(ax, "margins").get_xy1()])), 1)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "precomputed"])
def test_projected_hulls_are_as_far_apart_as_the_real_ones(ax, kernel):
    X, y = data_for(SVC(), 150, 6, classes=3)
    X = X @ X.T if kernel == "precomputed" else X
    model = NuSVC(kernel=kernel).fit(X, y)
    plot.hulls(model, X, y, classes=(2, 0), ax=ax)
    found = describe(model, X, y)[0, 2]
    first, second = (SoftHull(patch.get_xy(), 1) for patch in ax.patches[:2])
    assert_allclose(first.nearest(second).distance, found.distance, rtol=1e-4)
    assert_allclose(
        np.diff(drawn(ax, "nearest points").get_xydata(), axis=0), [[found.distance, 0]], atol=1e-7
    )


def test_projecting_data_that_lies_in_a_plane_loses_nothing():
    flat, y = blobs(0, 300, 300, 3)
    X = flat @ np.linalg.qr(np.random.default_rng(0).normal(size=(5, 2)))[0].T + 7
    model = SVC(kernel="linear").fit(X, y)
    assert_allclose(pdist(on_plane(model, X, describe(model, X, y))), pdist(flat), atol=1e-7)


@pytest.mark.parametrize(("model", "classes"), [(SVC(), 2), (SVC(), 4), (SVDD(), 2)], ids=repr)
def test_a_boundary_rings_the_support_vectors_and_keeps_text_plain(ax, model, classes):
    X, y = data_for(SVC(), 80, 2, classes)
    frame, labels = (
        pd.DataFrame(X, columns=["$\\bad$", "b"]),
        np.array(["_a", "$\\x$", "c", "d"])[y],
    )
    assert plot.boundary(model.fit(frame, labels), frame, labels, ax=ax) is ax
    assert_allclose(ax.collections[-1].get_offsets(), model.support_vectors_)
    if isinstance(model, SVC):
        assert " _a" in [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_path(ax):
    result = nu_path(*blobs(0, 40, 30, 3), [0.6, 0.3])
    plot.path(result, ax=ax)
    assert_allclose(
        drawn(ax, "support vectors").get_xydata(), np.c_[result.nu, result.support_share][::-1]
    )
    assert_allclose(ax.figure.axes[1].lines[0].get_ydata(), result.distance[::-1])


def test_misuse(ax):
    X, y = data_for(SVC(), classes=3)
    model = SVC().fit(X, y)
    for action, cause in (
        (lambda: plot.hulls(model, X, y), "Choose a pair"),
        (lambda: plot.hulls(model, X, y, classes=(0, 7)), "not a pair"),
        (lambda: plot.boundary(model, X, y), "two features"),
        (lambda: plot.boundary(SVR().fit(X, y), X, y), "needs one feature"),
    ):
        with pytest.raises((ValueError, TypeError), match=cause):
            action()


@pytest.mark.parametrize("searched", [False, True])
def test_the_boundary_of_a_pipeline_is_in_the_units_of_the_data(searched):
    X, y = blobs(0, 30, 30, 2)
    model = pipeline = make_pipeline(StandardScaler(), SVC())
    if searched:
        model = SearchCV(pipeline, {"svc__C": [1]})
    ax = plot.boundary(model.fit(X + 100, y), X + 100, y)
    (rings,) = (c for c in ax.collections if c.get_label() == "support vectors")
    np.testing.assert_allclose(rings.get_offsets(), (X + 100)[pipeline.fit(X, y)[-1].support_])
    assert ax.get_xlim()[0] > 90


@pytest.mark.parametrize(("units", "aspect"), [([1, 1], 1), ([0.6, 200], "auto")])
def test_hulls_fill_the_axes(units, aspect):
    X, y = blobs(0, 30, 30, 3)
    ax = plot.hulls(SVC(kernel="linear").fit(X * units, y), X * units, y)
    ax.figure.canvas.draw()
    assert (
        ax.get_aspect() == aspect and np.ptp(ax.transData.transform(X * units), axis=0).min() > 200
    )


def test_on_given_axes_the_regions_fill_the_limits_and_the_legend_stays_inside(ax):
    X, y = blobs(0, 40, 30, 3)
    ax.set(xlim=(-20, 20), ylim=(-15, 15))
    plot.boundary(SVC().fit(X, y), X, y, ax=ax)
    assert ax.dataLim.extents.tolist() == pytest.approx([-20, -15, 20, 15], abs=0.1)
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().x1 <= ax.get_window_extent().x1


@pytest.mark.parametrize("scaled", [False, True])
def test_the_tube_holds_just_the_rows_that_do_not_support(scaled):
    X = np.linspace(0, 6, 80)[:, None]
    y = 5 + 3 * np.sin(X[:, 0]) + np.random.default_rng(0).normal(size=80)
    model = SVR(epsilon=0.4, quantile=0.8)
    model = TransformedTargetRegressor(model, transformer=StandardScaler()) if scaled else model
    ax = plot.boundary(model.fit(X, y), X, y, ax=Figure().subplots())
    (tube,) = (each for each in ax.collections if each.get_label().startswith("tube"))
    inside = tube.get_paths()[0].contains_points(np.c_[X, y])[1:-1]
    svm = model.regressor_ if scaled else model
    coef = np.bincount(svm.support_, svm.dual_coef_[0], 80)[1:-1]
    assert inside[coef == 0].all() and (coef == 0).sum() > 10
    assert not inside[np.isclose(coef, 1.6) | np.isclose(coef, -0.4)].any()


@pytest.mark.parametrize("width", [2, 3])
def test_the_hulls_of_any_nu_are_apart_touch_or_overlap(width):
    X, y = data_for(SVC(), 80, width)
    y[:12] = 1 - y[:12]
    model = SVC(kernel="linear", class_weight={0: 1.2}).fit(X, y)
    low = nu_range(X, y, kernel="linear", class_weight={0: 1.2}).low
    for nu, word in [(1.1 * low, "apart"), (low, "touch"), (0.5 * low, "overlap")]:
        ax = plot.hulls(model, X, y, nu=nu, ax=Figure().subplots())
        first, second = (SoftHull(patch.get_xy(), 1) for patch in ax.patches[:2])
        assert ax.get_title().endswith(word)
        assert (first.nearest(second).distance > 1e-4) == (word == "apart")
        assert any(line.get_label() == "boundary" for line in ax.lines) == (word == "apart")
        if width == 2:
            weight = np.where(y == 0, 1.2, 1)
            expected = SoftHull(X[y == 0], 2 * 1.2 / (nu * weight.sum()))
            for direction in np.random.default_rng(0).normal(size=(50, 2)):
                drawn = (ax.patches[0].get_xy() @ direction).max()
                assert drawn == pytest.approx(
                    expected.extreme_point(direction) @ direction, abs=1e-4
                )
    with pytest.raises(ValueError, match="infeasible"):
        plot.hulls(model, X, y, nu=1.0)


def test_hulls_about_one_centre_overlap_at_every_nu(ax):
    X = np.array([[0, 0], [1, 1], [0, 1], [1, 0]] * 2)
    y = [0, 0, 1, 1] * 2
    assert (
        plot.hulls(SVC(kernel="linear").fit(X, y), X, y, nu=0.4, ax=ax)
        .get_title()
        .endswith("overlap")
    )


def test_a_row_s_reasons_lead_from_the_base_value_to_its_own(ax):
    X, y = data_for(SVR(), 60, 6)
    X = pd.DataFrame(X, columns=[*"abcd", "$e$", "_f"])
    model = SVR().fit(X, y)
    found = explain(model, X)
    plot.contributions(found, 3, most=3, ax=ax)
    bottom, *_, top = ax.patches
    assert bottom.get_x() == pytest.approx(found.base_values[3])
    assert top.get_x() + top.get_width() == pytest.approx(model.predict(X)[3])
    labels = [text.get_text() for text in ax.get_yticklabels()]
    assert labels[0] == "3 other columns" and len(labels) == 4
    assert X.columns[np.abs(found.values[3]).argmax()] in labels[-1]


def test_the_reasons_of_all_rows_and_of_many_classes():
    X, y = data_for(SVC(), 60, classes=3)
    found = explain(SVC(multi_class="ovr").fit(X, y), X)
    bars = plot.contributions(found, ax=Figure().subplots()).patches
    assert sum(bar.get_width() for bar in bars) == pytest.approx(
        np.abs(found.values).mean(axis=0).sum()
    )
    dots = plot.contributions(found, output="2", ax=Figure().subplots()).collections
    top = np.abs(found.values[:, :, 2]).mean(axis=0).argmax()
    assert_allclose(dots[-1].get_offsets()[:, 0], found.values[:, top, 2])
    winner = (found.base_values[0] + found.values[0].sum(axis=0)).argmax()
    assert plot.contributions(found, 0, ax=Figure().subplots()).get_title() == str(winner)
    for wrong in {"row": 60}, {"output": "7"}, {"most": 0}:
        with pytest.raises(ValueError, match=f"{next(iter(wrong))} must be"):
            plot.contributions(found, **wrong)


def test_hulls_touch_at_the_least_nu_where_nusvc_keeps_above_it(ax):
    random = np.random.default_rng(4)
    X = np.r_[random.normal(0, [1.3, 1], (70, 2)), random.normal([2.9, 1.1], [0.8, 0.9], (45, 2))]
    y = np.repeat([0, 1], [70, 45])
    low = nu_range(X, y, kernel="linear").low
    drawn = plot.hulls(SVC(kernel="linear").fit(X, y), X, y, nu=low, ax=ax)
    assert drawn.get_title().endswith("touch")
