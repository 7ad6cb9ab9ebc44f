"""Today's stored format: its number, and the names under which a fit is stored.

Model files and pickles hold the same entries, and docs/formats.md says what each means. A model's
fields may be renamed freely. A change to an entry takes a new number, and a step in `migrations`.
"""

FORMAT = 3

# For each field of a model with a kernel, the entry that is also an attribute of the estimator,
PUBLIC_ENTRIES = {
    "support": "support_",
    "support_vectors": "support_vectors_",
    "n_support": "n_support_",
    "dual_coef": "dual_coef_",
    "intercept": "intercept_",
    "certificate": "certificate_",
    "shape_fit": "shape_fit_",
    "n_iter": "n_iter_",
    "fit_status": "fit_status_",
    "classes": "classes_",
    "class_weight": "class_weight_",
    "nu": "nu_",
    "C": "C_",
    "prob_a": "probA_",
    "prob_b": "probB_",
    "offset": "offset_",
    "radius": "radius_",
}
# or the entry that only the stored form has,
PRIVATE_ENTRIES = {
    "costs": "_costs",
    "shifts": "_shifts",
    "diagonal": "_diagonal",
    "kept_rows": "_kept",
    "held_normals": "_normals",
    "outputs": "_outputs",
    "softmax": "_softmax",
}
# or the entry that is left out unless the model came from a LIBSVM file.
LIBSVM_ENTRIES = {
    "precedence": "_precedence",
    "first_index": "_open_width",
    "libsvm_probability": "_libsvm_probability",
}
ENTRY_OF_FIELD = PUBLIC_ENTRIES | PRIVATE_ENTRIES | LIBSVM_ENTRIES

# All that the state of a fitted estimator may hold, beside its parameters and "_format".
KERNEL_MODEL = frozenset(
    {*ENTRY_OF_FIELD.values(), "_kernel", "gamma_", "n_features_in_", "feature_names_in_"}
)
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
    }
)


def require(holds: object, name: str) -> None:
    """Refuse stored data in which the named entry fails a check."""
    if not holds:
        raise ValueError(f"The model is inconsistent: {name} is missing or does not fit the rest.")
