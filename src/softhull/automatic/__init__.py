"""AutoSVC and AutoSVR: from a table to a tuned model. Internal."""
