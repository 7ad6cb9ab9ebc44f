"""Ten labelled rows of each class, on top of embeddings that were learnt without labels."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.manifold import Isomap
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import softhull

pixels, y = load_digits(return_X_y=True)
# A text or image encoder's vectors go here. Float32 is used as it is.
X = Isomap(n_neighbors=12, n_components=32).fit_transform(pixels).astype(np.float32)
X, X_test, y, y_test = train_test_split(X, y, train_size=100, stratify=y, random_state=0)

# On rows of length 1, the rbf kernel is a function of the cosine.
search = softhull.SearchCV(make_pipeline(Normalizer(), softhull.SVC())).fit(X, y)
print(f"Accuracy from 100 labels: {search.score(X_test, y_test):.0%}")
print("Certified:", softhull.certify(search, X, y).converged)
