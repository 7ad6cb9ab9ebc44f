"""Training on the weights of a linear model."""
