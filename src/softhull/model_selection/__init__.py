"""Cross-validated search over parameters. Only `SearchCV` is public."""
