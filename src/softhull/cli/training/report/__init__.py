"""The HTML report on a study. Internal."""
