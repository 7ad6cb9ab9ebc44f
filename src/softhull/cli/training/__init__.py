"""The study behind `softhull train`: its splits, its tuning, its scores and its report."""
