"""Is a score of 60 rows real? Set it beside the scores of shuffled labels."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from softhull import SVC
from softhull.model_selection import permutation_test_score

random = np.random.default_rng(0)
y = np.arange(60) % 2
X = random.normal(size=(60, 300))
X[:, :20] += 0.6 * y[:, None]  # Twenty of the 300 columns carry a faint signal.

model = make_pipeline(StandardScaler(), SVC(kernel="linear"))
score, null, p = permutation_test_score(model, X, y, n_permutations=999)
print(f"accuracy {score:.2f}, p = {p:.3f}; shuffles reach up to {null.max():.2f}")

_, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
ax.hist(null, bins=(np.arange(10, 56) - 0.5) / 60, color="0.7", label="shuffled labels")
ax.axvline(score, color="C3", label=f"true labels, p = {p:.3f}")
ax.set(xlabel="cross-validated accuracy", ylabel="shuffles")
ax.legend()
plt.show()
