"""Why a model predicted what it did. `softhull.explain` is its public name."""
