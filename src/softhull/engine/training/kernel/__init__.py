"""Training on a kernel matrix, through the dual problem."""
