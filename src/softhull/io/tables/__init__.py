"""Tables with named columns: reading them, and turning their cells into features."""
