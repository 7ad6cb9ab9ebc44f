"""The parts of the estimators' docstrings that they have in common."""

from typing import TypeVar

from softhull.engine.kernels.builtin import BUILT_IN

Class = TypeVar("Class", bound=type)

_KERNELS = "\n".join(
    f'        - "{name}": {(kind.__doc__ or name).splitlines()[0]}'
    for name, kind in BUILT_IN.items()
)

_PARTS = {
    "{kernel parameters}": """\
kernel : str or callable, default="rbf"
{kernels}
        - "precomputed": X holds the kernel values with the training rows.
        - A callable takes two collections of rows and returns their matrix of kernel values.
    degree : int, default=3
        The power of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        The coefficient in the kernel's formula. "scale" is 1 / (n_features * X.var()), but for
        "laplacian" and "chi2" 1 / the mean distance from the mean row. In both, rows count by
        their sample weights. "auto" is 1 / n_features.
    coef0 : float, default=0.0
        The constant in "poly" and "sigmoid".
    tol : float, default=1e-3
        The greatest KKT violation to accept. It is relative to the model's own scale where that
        is below 1.
    shrinking : bool, default=True
        Whether to set aside rows that seem settled. All rows are checked at the end.
    cache_size : float, default=200
        Megabytes that the solver may spend on stored kernel values.
    verbose : bool, default=False
        Whether to show a progress bar on standard error.
    max_iter : int, default=-1
        The most steps for each problem, or -1 for no limit. A fit that stalls ends by itself.
    warm_start : bool, default=False
        Whether `fit` starts from the last fit's solution. That saves time after a change of C, nu,
        epsilon, tol or weights, or after rows were appended. The optimum is the same.
    max_time : float, default=None
        Seconds after which the fit finishes its current round, and returns with a warning.
    n_jobs : int, default=None
        Threads, which never change the result. None is all cores that the process may use,
        within the limits of joblib and OMP_NUM_THREADS; -1 is all, and -2 all but one.
    device : str or torch.device, default="cpu"
        Where built-in kernels are computed: "cpu", "dask" for the current Dask cluster, or a
        PyTorch device such as "cuda". See docs/scaling.md.""",
    "{linear parameters}": """\
C : float, default=1.0
        The cost of a unit of loss.
    tol : float, default=1e-4
        The greatest relative duality gap to accept.
    fit_intercept : bool, default=True
    intercept_scaling : "auto" or float, default="auto"
        The intercept is this times the weight of a further feature that always has this value.
        That weight is penalised like the others, so a larger value frees the intercept more.
        "auto" is scikit-learn's 1 unless that penalty harms the model, as it does for targets near
        750 or a column of years. It is then so large that the penalty does no harm.
    dual : bool or "auto", default="auto"
        Has no effect, since the method follows from the data.
    random_state : int or RandomState, default=None
        Seeds the folds of `probability`, where there is one. Nothing else is random.
    max_iter : int, default=1000
        The most iterations for each problem. Later ones take more steps, so the default suffices.
    verbose, warm_start, max_time, n_jobs
        As for `SVC`.
    device : {"cpu", "dask"}, default="cpu"
        With "dask", the rows stay on the current cluster. See docs/scaling.md.""",
    "{linear attributes}": """\
certificate_ : Certificate
        The evidence that the fit is optimal, with a part for each problem.
    intercept_scaling_ : float
        The value that was used.
    coef_, intercept_, n_iter_, n_features_in_, feature_names_in_
        As in scikit-learn.""",
    "{classifier parameters}": """\
probability : bool, default=False
        Whether to calibrate probabilities for `predict_proba`, by cross-validation.
    class_weight : dict or "balanced", default=None
        Factors on the sample weights of each class. "balanced" gives classes equal total weight.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        With more than two classes, a decision value for each class or for each pair.
    break_ties : bool, default=False
        Whether tied votes go to the class with the greatest decision value, and not the first.
    random_state : int or RandomState, default=None
        Seeds the folds of `probability`. Nothing else is random.
    offset : {"margin", "midpoint", "min_error", "bayes"}, default="margin"
        Where the boundary goes along the normal: the usual place, halfway between the soft hulls,
        at the fewest weighted training errors, or at the least error for Gaussian classes.""",
    "{multi_class}": """\
multi_class : {"ovo", "ovr"}, default="ovo"
        With more than two classes, a decision function for each pair, or for each class against
        the rest. A label matrix always has one for each label.""",
    "{classifier attributes}": """\
nu_, C_ : float, or an array with one for each decision function
        The values with which NuSVC and SVC give this model.
    classes_, class_weight_, probA_, probB_
        As in scikit-learn. A class without weight is left out.""",
    "{automatic parameters and attributes}": """\
cv : int, splitter or iterable of splits, default=None
        The folds on which candidates are compared. None takes as many of five shuffled folds as
        hold out 600 rows. Those, and a number of folds, keep the `groups` of `fit` whole.
    scoring : str or callable, default=None
        As for SearchCV. None is accuracy under the class weights, or the regression's mean loss.
    max_time : float, default=None
        Seconds for the whole fit. With too few, it returns a finished model of fewer rows, and
        warns. With None, a model with a kernel is exact up to 100,000 rows.
    random_state : int, RandomState or None, default=0
    n_jobs : int, default=None
        Threads, as for the other estimators.
    verbose : bool, default=False
        Whether to show a progress bar, on standard error.

    Attributes
    ----------
    estimator_ : the fitted SVM, which takes the result of `transform`
    certificate_ : Certificate
        The SVM's.
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much the decision values change with each of X's own columns, as shares of the sum.
    training_rows_ : ndarray of int, or None
        The rows that the SVM was fitted on, if not all.
    n_features_in_, feature_names_in_
        Of X. A frame's columns are found by name at prediction, in any order.""",
    "{attributes}": """\
certificate_ : Certificate
        The evidence that the fit is optimal: converged, primal, dual, gap and violation.
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in scikit-learn. `support_` indexes the rows that were passed to `fit`.
    gamma_ : float
        The value of gamma that was used.
    feature_importances_ : ndarray of shape (n_features,)
        How much the decision values change with each feature, as shares of the sum.
    n_iter_, fit_status_, shape_fit_, n_features_in_, feature_names_in_
        As in scikit-learn.""",
}


def with_common_parts(estimator: Class) -> Class:
    for mark, text in _PARTS.items():
        text = text.replace("{kernels}", _KERNELS)
        # Python 3.13 and later take the indentation off docstrings.
        indented = f"    {mark}" in (estimator.__doc__ or "")
        part = text if indented else text.replace("\n    ", "\n")
        estimator.__doc__ = (estimator.__doc__ or "").replace(mark, part)
    return estimator
