"""Small generated data for the tests."""

import numpy as np
from sklearn.base import is_classifier, is_regressor

from softhull import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD]


def blobs(seed, first, second, gap):
    """Two Gaussian classes in the plane, `gap` apart."""
    y = np.repeat([0, 1], [first, second])
    return np.random.default_rng(seed).normal(size=(len(y), 2)) + np.outer(y, [gap, 0]), y


def data_for(model, count=120, width=4, classes=2, seed=0):
    """Rows and targets that suit the model, away from the origin and with classes that overlap."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(count, width))
    y = random.permutation(count) % classes
    X[np.arange(count), y % width] += 1.6 * (1 + y // width)
    if is_regressor(model):
        y = np.sin(X[:, 0]) + X[:, -1] / 2 + 0.2 * random.normal(size=count)
    elif not is_classifier(model):
        X, y = X + 1, None
    return X, y


def decisions(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)
