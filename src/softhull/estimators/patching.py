"""patch_sklearn and unpatch_sklearn."""

from softhull import _sklearn
from softhull.estimators.adoption import TWINS


def patch_sklearn() -> None:
    """Make `sklearn.svm` hand out softhull's classes, for libraries that build their own SVM.

    Call it before you import such a library, since a name that was imported keeps its class. It
    holds for this process alone. Existing models and pickles stay scikit-learn's, and
    `to_sklearn` still gives scikit-learn's own class.
    """
    _sklearn.hand_out({ours.__name__: ours for ours in TWINS.values()})


def unpatch_sklearn() -> None:
    """Make `sklearn.svm` hand out its own classes again. It does nothing if there is no patch."""
    _sklearn.hand_out(_sklearn.SVMS)
