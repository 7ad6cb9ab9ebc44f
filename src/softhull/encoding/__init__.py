"""The steps from typed columns to the numbers that an SVM sees. Internal."""
