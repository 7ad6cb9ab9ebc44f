"""A certificate recomputed from a fitted model's public attributes and its training data."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from softhull._arrays import Indices, Table, count_rows, dot
from softhull.estimators import inputs
from softhull.estimators.adoption import TWINS
from softhull.estimators.base import BaseSVM
from softhull.estimators.classification import BaseClassifier
from softhull.estimators.classifiers import BudgetSVC, NuSVC
from softhull.estimators.novelty import SVDD
from softhull.estimators.running import computing
from softhull.models import pairs
from softhull.models.audit import Claim, audit
from softhull.models.formulations import CClassification, NuClassification
from softhull.models.training import Space
from softhull.solver.certificate import Certificate, combined


def certify(model: Any, X: Table, y: Any = None, sample_weight: Any = None) -> Certificate:
    """Recompute a model's certificate from scratch, in float64.

    Parameters
    ----------
    model : fitted estimator
        One of softhull's, or an SVC, NuSVC, SVR, NuSVR or OneClassSVM of scikit-learn's.
    X, y, sample_weight
        As they were passed to `fit`.

    Returns
    -------
    Certificate
        It judges the model's coefficients and intercept as they stand, against the problem that
        its parameters state. For NuSVC that has `nu_`, for BudgetSVC `C_`, and for every
        classifier the offset "margin".
    """
    twin = _unfitted_twin(model)
    check_is_fitted(model)
    X = inputs.table(twin, X, twin.kernel, fitting=True)
    shape = X.shape if hasattr(X, "shape") else (len(X),)
    if shape[0] != model.shape_fit_[0] or (not callable(twin.kernel) and shape != model.shape_fit_):
        raise ValueError(f"X has shape {shape}, but the model was fitted on {model.shape_fit_}.")
    sample = twin._sample(y, inputs.weights(sample_weight, count_rows(X)))
    if hasattr(twin, "classes_") and not np.array_equal(twin.classes_, model.classes_):
        raise ValueError(
            f"The classes with weight are {twin.classes_}, but the model has {model.classes_}."
        )
    twin.gamma_, twin._kernel = (
        float(model._gamma),
        (twin.kernel, int(twin.degree), float(twin.coef0)),
    )

    support = np.asarray(model.support_, np.int64)
    if not isinstance(model, BaseSVM):  # scikit-learn counts only the rows with sample weight
        support = np.flatnonzero(inputs.weights(sample_weight, count_rows(X)))[support]
    dual_coef = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
    by_contest = pairs.mixing(dual_coef, model.n_support_.astype(np.int64)).T.tocsr()
    formulation, contests, parts = twin._formulation(), twin._contests(sample), []
    sign = -1 if hasattr(twin, "classes_") and len(contests) == 1 else 1
    with computing(twin.n_jobs):
        space = Space.of(
            twin._choice(), X, sample.rows, formulation.movable, twin.cache_size * 2**20
        )
        for k, contest in enumerate(contests):
            intercept = float(model.intercept_[k])
            if isinstance(model, BaseClassifier):  # judged as solved, before any other offset
                intercept -= float(model._shifts[k])
                if isinstance(model, BudgetSVC):
                    formulation = CClassification(float(np.ravel(model.C_)[k]))
                elif isinstance(model, NuSVC):
                    formulation = NuClassification(float(np.ravel(model.nu_)[k]))
            terms = slice(by_contest.indptr[k], by_contest.indptr[k + 1])
            coef = np.zeros(count_rows(X))
            coef[support[by_contest.indices[terms]]] = sign * by_contest.data[terms]
            own = coef[sample.rows[contest.rows]]
            claim = Claim(
                own,
                sign * intercept,
                stray=bool(np.count_nonzero(coef) > np.count_nonzero(own)),
            )
            if twin.kernel == "linear":
                claim = _in_frame(claim, model, k, sign, space, contest.rows)
            parts.append(audit(formulation, space.kernel, contest, claim, float(twin.tol)))
    return combined(parts)


def _unfitted_twin(model: Any) -> Any:
    kinds = [twin for kind, twin in TWINS.items() if isinstance(model, kind | twin)]
    kinds += [kind for kind in (SVDD, BudgetSVC) if isinstance(model, kind)]
    if not kinds:
        raise TypeError(
            f"certify takes an SVM of softhull's or scikit-learn's, not {type(model).__name__}. "
            "For a pipeline, pass its last step and the data that this step saw."
        )
    twin = kinds[0]()
    twin.set_params(
        **{name: getattr(model, name) for name in twin.get_params() if hasattr(model, name)}
    )
    inputs.check_parameters(twin)
    twin.device = "cpu"
    twin.probability = False  # whose folds would draw on the model's random state
    return twin


def _in_frame(claim: Claim, model: Any, k: int, sign: int, space: Space, rows: Indices) -> Claim:
    """A linear model's claim, relative to the centre that the audit's kernel has."""
    assert space.frame is not None
    features = space.kernel.features()
    assert features is not None
    combination = features[0].combine(rows, claim.coef)
    if isinstance(model, SVDD):
        return replace(claim, intercept=-float(model.offset_[0]) - dot(combination, combination))
    if isinstance(model, BaseSVM):
        normal = sign * space.frame.direction(model.coef_[[k]])
    else:  # scikit-learn predicts with the support vectors
        normal = combination + claim.coef.sum() * space.frame.centre
    return replace(
        claim, intercept=claim.intercept + dot(normal, space.frame.centre), normal=normal
    )
