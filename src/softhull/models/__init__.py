"""Each model as a problem and back, pairs of classes, and calibration. Internal."""
