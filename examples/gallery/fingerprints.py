"""The Tanimoto kernel on bit vectors, here of made-up molecules in families."""

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

from softhull import SVC

# With RDKit, X is the Morgan fingerprints and `family` the scaffold of each molecule.
random = np.random.default_rng(0)
family = random.integers(40, size=1200)
scaffolds, side_chains = random.random((40, 1024)) < 0.03, random.random((30, 1024)) < 0.01
first, second = random.integers(30, size=(2, 1200))
X = scaffolds[family] | side_chains[first] | side_chains[second]
effect = random.normal(size=30)
active = random.normal(size=40)[family] + effect[first] + effect[second] > 1

model = SVC(kernel="tanimoto", C=10, class_weight="balanced")
for name, folds in ("known", KFold().split(X)), ("new", GroupKFold().split(X, groups=family)):
    auc = cross_val_score(model, X, active, cv=folds, scoring="roc_auc").mean()
    print(f"AUC on molecules of {name} families: {auc:.2f}")
