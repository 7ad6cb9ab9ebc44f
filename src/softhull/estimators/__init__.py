"""The scikit-learn face: validation, labels and fitted attributes."""
