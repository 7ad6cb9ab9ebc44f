"""From a table to a tuned and assessed model, as the command line does it. Internal."""
