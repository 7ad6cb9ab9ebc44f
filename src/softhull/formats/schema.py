"""Today's stored format: its number, and the names under which a fit is stored.

Model files and pickles hold the same entries, and docs/file-format.md says what each means. `state`
converts between them and a `Model`. A change to an entry takes a new number, and a step in
`migrations`.
"""

from typing import Any, TypeAlias

FORMAT = 3

State: TypeAlias = dict[str, Any]  # It may come from a user's file, so its values may be anything.
# The entries of a model with a kernel that are also attributes of the estimator.
PUBLIC_ENTRIES = frozenset(
    {
        "support_",
        "support_vectors_",
        "n_support_",
        "dual_coef_",
        "intercept_",
        "gamma_",
        "certificate_",
        "shape_fit_",
        "n_iter_",
        "fit_status_",
        "classes_",
        "class_weight_",
        "nu_",
        "C_",
        "probA_",
        "probB_",
        "epsilon_",
        "offset_",
        "radius_",
    }
)
# Those that only the stored form has. The last three come from LIBSVM's files alone.
PRIVATE_ENTRIES = frozenset(
    {
        "_kernel",
        "_costs",
        "_shifts",
        "_diagonal",
        "_kept",
        "_normals",
        "_outputs",
        "_softmax",
        "_most_probable",
        "_precedence",
        "_open_width",
        "_libsvm_probability",
    }
)

# All that the state of a fitted estimator may hold, beside its parameters and "_format".
KERNEL_MODEL = PUBLIC_ENTRIES | PRIVATE_ENTRIES | {"n_features_in_", "feature_names_in_"}
LINEAR_MODEL = frozenset(
    {
        "coef_",
        "intercept_",
        "intercept_scaling_",
        "classes_",
        "probA_",
        "probB_",
        "certificate_",
        "n_iter_",
        "n_features_in_",
        "feature_names_in_",
        "_matrix",
        "_cancellation",
        "_softmax",
        "_most_probable",
    }
)


def require(holds: object, name: str) -> None:
    """Refuse stored data in which the named entry fails a check."""
    if not holds:
        raise ValueError(f"The model is inconsistent: {name} is missing or does not fit the rest.")
