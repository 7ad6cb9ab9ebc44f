"""Small generated data for the tests."""

import csv
import io
import os

import numpy as np
import pytest
from sklearn.base import is_classifier, is_regressor

from softhull import SVC, SVDD, SVR, NuSVC, NuSVR, OneClassSVM

ESTIMATORS = [SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVDD]
DRAWS = int(os.environ.get("SOFTHULL_DRAWS", 150))  # of each fuzz test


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


def counts_for(model, count=120, width=12, classes=2, density=0.7):
    """As `data_for`, with rows that are not negative and have about this share of nonzeros."""
    X, y = data_for(model, count, width, classes)
    return np.maximum(X - np.quantile(X, 1 - density), 0), y


def decisions(model, X):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


def onnx_session(*arguments):
    """ONNX Runtime crashes under Wine, and comes late to a new Python."""
    return pytest.importorskip("onnxruntime").InferenceSession(*arguments)


def mutated(data, random):
    """The bytes with a few cut, repeated, or replaced by what troubles parsers."""
    pieces = b'0 9 - . : # e \n \r \0 \xff nan 1e999 99999999999999999999 qid: , ; "'.split(b" ")
    for _ in range(random.integers(1, 4)):
        start = random.integers(len(data) + 1)
        stop = start + random.choice([0, 1, 1, 5, 40, 10**6], p=[0.3, 0.2, 0.2, 0.2, 0.07, 0.03])
        new = [*pieces, b" ", b"", data[start:stop] * 2][random.integers(len(pieces) + 3)]
        data = data[:start] + new + data[stop:]
    return data


def customers(count=150, seed=0):
    """A table with a column of each kind, as a dict of lists of text."""
    random = np.random.default_rng(seed)
    income, city = random.uniform(900, 9000, count).round(2), random.integers(3, size=count)
    age, day = random.integers(18, 80, count), random.integers(700, size=count)
    lean = (income - 5000) / 1500 + 1.5 * (city - 1) + 0.4 * random.normal(size=count)
    table = {
        "Id": np.arange(1, count + 1),
        "Name": [f"Customer, no. {k}" for k in random.permutation(count)],
        "Joined": np.datetime64("2023-01-01") + day.astype("timedelta64[D]"),
        "Age": np.where(random.random(count) < 0.1, "", age.astype(str)),
        "Income": income,
        "City": np.array(["Zürich", "São Paulo", "Oslo"])[city],
        "Spent": (100 + 20 * lean).round(1),
        "Bought": np.where(lean > 0, "yes", "no"),
    }
    return {name: [str(cell) for cell in cells] for name, cells in table.items()}


def orders(count=600, seed=0):
    """A frame with a typed column of each kind, and a target that is higher at weekends."""
    import pandas as pd

    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "day": pd.Timestamp("1968-01-01")
            + pd.to_timedelta(random.integers(1400, size=count), "D"),
            "shop": pd.Categorical(random.choice([30, 10, 20], count)),
            "member": random.random(count) < 0.4,
            "price": np.where(random.random(count) < 0.1, np.nan, random.lognormal(3, 1, count)),
            "noise": random.normal(size=count),
            "name": [f"order {k}" for k in range(count)],
            "same": 1,
        }
    )
    y = 30 * (X["day"].dt.day_of_week > 4) + 20 * (X["shop"] == 20) + 15 * X["member"]
    return X, (y + 10 * np.log(X["price"].fillna(1)) + random.normal(size=count)).to_numpy()


def as_csv(table, separator=","):
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    writer.writerows([table, *zip(*table.values(), strict=True)])
    return out.getvalue()
