"""From the hard margin to soft hulls."""

import numpy as np
from matplotlib import pyplot as plt

from softhull import SVC, NuSVC, plot
from softhull.geometry import describe, nu_range

random = np.random.default_rng(1)
y = np.repeat(["A", "B"], 40)
noise, shift = random.normal(size=(80, 2)), np.outer(y == "B", [1, 0.4])
_, axes = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")

# 1. The widest margin between classes that are apart joins the nearest points of their hulls.
X = noise + 6 * shift
hard = SVC(kernel="linear", C=np.inf).fit(X, y)
found = describe(hard, X, y)
print(f"Hard margin: {found.margin_width:.3f} wide, and the hulls are {found.distance:.3f} apart")
plot.hulls(hard, X, y, offsets=False, ax=axes[0]).get_legend().remove()

# 2. Where the hulls overlap, a finite C lets rows into the margin.
X = noise + 2.5 * shift
soft = SVC(kernel="linear", C=0.1).fit(X, y)

# 3. That model is a nu-SVM, which shrinks the hulls until they part.
same = NuSVC(kernel="linear", nu=soft.nu_).fit(X, y)
print(f"C = 0.1 is nu = {soft.nu_:.3f}: the normals are {soft.coef_[0]} and {same.coef_[0]}")
print(f"The soft hulls part from nu = {nu_range(X, y, kernel='linear').low:.3f} on")
plot.hulls(same, X, y, offsets=False, ax=axes[1])
plt.show()
