"""The solvers of LinearSVC and LinearSVR, which hold weights and no kernel.

With the rows X, of which the last column is a constant, they solve

    minimise over w     |w|^2 / 2 + loss(X w),    or with |w|_1 in the place of the first term.

Any dual variables beta give the lower bound -conjugate(beta) - |X' beta|^2 / 2. Under the L1
penalty it has no last term, and asks for |X' beta| <= 1. docs/algorithm.md has the methods.
"""
