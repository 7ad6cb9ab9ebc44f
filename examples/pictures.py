"""Draw the pictures of docs/geometry.md into the folder given, by default docs/images."""

import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
from matplotlib import pyplot as plt
from sklearn.datasets import load_breast_cancer, make_moons
from sklearn.preprocessing import scale

from softhull import NuSVC, plot
from softhull.geometry import SoftHull, nu_path, nu_range

folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1] / "docs" / "images"
folder.mkdir(parents=True, exist_ok=True)


def save(name):
    plt.savefig(folder / f"{name}.png", dpi=130, bbox_inches="tight")
    plt.close()


triangle = np.array([[0, 0], [1, 0], [0, 1]])
_, axes = plt.subplots(1, 5, figsize=(10, 2.3), layout="constrained")
for ax, mu in zip(axes, map(Fraction, ["1", "3/4", "1/2", "5/12", "1/3"]), strict=True):
    corners = SoftHull(triangle, float(mu)).vertices()
    ax.fill(*triangle.T, facecolor="none", edgecolor="grey", ls=":")
    ax.fill(*corners.T, facecolor=("#0072B2", 0.25), edgecolor="#0072B2", lw=1.8)
    ax.plot(*corners.T, "o", color="#0072B2", ms=4)
    ax.set(title=f"mu = {mu}", aspect="equal")
    ax.axis("off")
save("triangle")

random = np.random.default_rng(4)
X = np.vstack(
    [random.normal([0, 0], [1.3, 1.0], (70, 2)), random.normal([2.9, 1.1], [0.8, 0.9], (45, 2))]
)
y = np.repeat(["class A", "class B"], [70, 45])
model = NuSVC(nu=0.45, kernel="linear").fit(X, y)
plot.hulls(model, X, y)
save("hulls")

# With nu = 2 / rows, any row may have all the weight, and the hulls are the ordinary convex ones.
whole = 2 / len(y)
apart = X + np.outer(y == "class B", [3, 1])
plot.hulls(NuSVC(kernel="linear", nu=whole).fit(apart, y), apart, y, offsets=False)
save("hard")
plot.hulls(model, X, y, nu=whole)
save("overlap")

low = nu_range(X, y, kernel="linear").low
_, axes = plt.subplots(1, 3, figsize=(11, 3.6), layout="constrained")
for ax, nu in zip(axes, [low / 2, low, 2 * low], strict=True):
    plot.hulls(model, X, y, nu=nu, offsets=False, ax=ax).get_legend().remove()
save("shrinking")

cancer = load_breast_cancer()
X, y = scale(cancer.data), cancer.target_names[cancer.target]
plot.hulls(NuSVC(nu=0.3).fit(X, y), X, y)
save("projection")

plot.path(nu_path(X, y))
save("path")

X, y = make_moons(150, noise=0.22, random_state=0)
y = np.array(["upper moon", "lower moon"])[y]
plot.boundary(NuSVC(nu=0.25, gamma=1).fit(X, y), X, y)
save("boundary")
