"""How LinearSVC's time and memory grow with the rows, and what a linear prediction costs."""

import pickle
import tracemalloc

from contestant import best_time
from sklearn import svm
from workloads import text

import softhull
from softhull._arrays import dense


def growth() -> None:
    """Memory is the peak of what the fit allocates, which leaves out the data."""
    print(f"{'documents':>10}{'penalty':>8}{'data MB':>9}{'fit s':>8}{'fit MB':>8}{'gap':>8}")
    for count in (10**4, 10**5, 10**6):
        X, y = text(count)
        for penalty in ("l2", "l1")[: 1 + (count < 10**6)]:
            model = softhull.LinearSVC(penalty=penalty)
            seconds = best_time(lambda X=X, y=y, model=model: model.fit(X, y))
            tracemalloc.start()
            gap, peak = model.fit(X, y).certificate_.gap, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            data = (X.data.nbytes + X.indices.nbytes) / 1e6
            print(f"{count:10,}{penalty:>8}{data:9.0f}{seconds:8.2f}{peak / 1e6:8.0f}{gap:8.0e}")


def prediction() -> None:
    X, y = text(24_000)
    X, new, y = X[:4000], X[4000:], y[:4000]
    print(f"\n{'model':14}{'classes':>8}{'predict / (X @ w + b)':>23}{'size / scikit-learn':>21}")
    cases = [("LinearSVC", 2), ("LinearSVC", 20), ("LinearSVR", 2), ("SVC", 2), ("SVC", 5)]
    for name, classes in [*cases, ("SVC", 100), ("SVR", 2), ("OneClassSVM", 2)]:
        labels = y * 1 if classes == 2 else X.indices[X.indptr[:-1]].argsort().argsort() % classes
        kernel = {} if name.startswith("Linear") else {"kernel": "linear"}
        ours, theirs = (getattr(m, name)(**kernel).fit(X, labels) for m in (softhull, svm))
        size = len(pickle.dumps(ours)) / len(pickle.dumps(theirs))
        w, b, rows = ours.coef_.T, ours.intercept_, new[: 20_000 if classes < 100 else 1000]
        if kernel:  # 100 classes have too many normals for an array
            w = w.toarray().squeeze() if classes < 100 else w.tocsr()
        plain = best_time(lambda rows=rows, w=w, b=b: dense(rows @ w) + b, 1.0)
        ratio = best_time(lambda rows=rows, ours=ours: ours.predict(rows), 1.0) / plain
        print(f"{name:14}{classes:8}{ratio:23.2f}{size:21.2f}", flush=True)


if __name__ == "__main__":
    growth()
    prediction()
