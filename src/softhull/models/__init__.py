"""Each model as a problem and back, `train`, and the fitted `Model`. Internal."""
