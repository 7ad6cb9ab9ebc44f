"""The mathematics, with no scikit-learn. docs/architecture.md maps it. Internal."""
