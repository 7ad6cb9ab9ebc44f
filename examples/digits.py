"""Fit scikit-learn's handwritten digits with both libraries, and compare."""

import time

import numpy as np
from scipy.ndimage import shift
from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import softhull

digits = load_digits()
images, test_images, labels, y_test = train_test_split(
    digits.images / 16, digits.target, random_state=0
)
# Training also on each image moved by one pixel is a classic way to improve this model.
moves = [(0, down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
X = np.vstack([shift(images, move, order=0).reshape(-1, 64) for move in moves])
y, X_test = np.tile(labels, len(moves)), test_images.reshape(-1, 64)
print(f"Handwritten digits: {len(X):,} training rows, {len(X_test)} test rows, 10 classes\n")

models, seconds = {"softhull": softhull.SVC(C=10), "scikit-learn": svm.SVC(C=10)}, {}
for name, model in models.items():
    model.fit(X[:100], y[:100])  # so that start-up is not timed
    start = time.perf_counter()
    model.fit(X, y)
    seconds[name] = time.perf_counter() - start
    print(
        f"{name:13} accuracy {model.score(X_test, y_test):.2%}, "
        f"{len(model.support_)} support vectors, fit in {seconds[name]:.2f} s"
    )

print(f"\nsofthull was {seconds['scikit-learn'] / seconds['softhull']:.1f} times as fast.")
print(f"The worst of its 45 pairs of classes:\n{models['softhull'].certificate_}")
