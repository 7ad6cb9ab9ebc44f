"""The dual quadratic programme of a kernel SVM, and its solver.

`derivation` gets it from a loss, `problem` states it, and docs/algorithm.md derives the formulas.
A threshold that is marked "tuned" affects only speed. The others give the reason for their size.
"""
