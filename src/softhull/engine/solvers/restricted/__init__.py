"""The best model within the span of a few vectors. Internal."""
