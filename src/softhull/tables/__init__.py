"""The table application: reading and encoding tables, tuning a model, and its report. Internal."""
