"""Which part of Python's library does a docstring come from?"""

import inspect
from importlib import import_module

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from softhull import LinearSVC, SearchCV

topics = {
    text: name
    for name in ("decimal", "logging", "mailbox", "tarfile")
    for _, kind in inspect.getmembers(import_module(name), inspect.isclass)
    for member in vars(kind).values()
    if callable(member) and (text := member.__doc__)
}
X, X_test, y, y_test = train_test_split(list(topics), list(topics.values()), random_state=0)

model = SearchCV(make_pipeline(TfidfVectorizer(sublinear_tf=True), LinearSVC())).fit(X, y)
print(f"Accuracy on new docstrings: {model.score(X_test, y_test):.0%}")

words, svm = model.best_estimator_[0].get_feature_names_out(), model.best_estimator_[1]
for topic, weights in zip(svm.classes_, svm.coef_, strict=True):
    print(f"{topic}: {', '.join(words[weights.argsort()[::-1][:4]])}")
