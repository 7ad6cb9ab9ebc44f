"""The tests of scikit-learn's that softhull fails on purpose, and why. They must fail."""

import sklearn

_PRIVATE = "It changes a private attribute."
_DEPRECATION = "`probability` is kept, so nothing warns of its deprecation."
_SCALING = "The default intercept_scaling is 'auto', not 1. The rest is in test_intercept.py."

EXPECTED_FAILURES = {
    "test_svm__dense_liblinear_intercept_handling": _SCALING,
    "test_sparse__sparse_liblinear_intercept_handling": _SCALING,
    "test_svm__tweak_params": _PRIVATE,
    "test_svm__svc_raises_error_internal_representation": _PRIVATE,
    "test_svm__probability_raises_futurewarning": _DEPRECATION,
    "test_svm__svc_nusvc_probA_probB_deprecated": _DEPRECATION,
    "test_svm__linear_svm_convergence_warnings": "The fit converges within its max_iter=2.",
    "test_svm__bad_input": "A model fitted on dense rows predicts on sparse ones too.",
    "test_svm__svr_errors": "A kernel function of the wrong shape is refused in fit, not predict.",
    "test_estimator_checks[NuSVC(nu=0.25)-check_class_weight_classifiers]": (
        "NuSVC honours class_weight, and a ratio of 1e7 between classes makes this nu infeasible."
    ),
}
if sklearn.__version__.startswith("1.6."):
    EXPECTED_FAILURES |= {
        f"test_svm__negative_sample_weights_mask_all_samples[weights-are-{weights}-NuSVC]": (
            "The error has the words of later releases."
        )
        for weights in ("zero", "negative")
    }
