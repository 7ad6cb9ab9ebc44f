"""LIBSVM's three commands. They import no scikit-learn, so that they start quickly."""
