"""One quadratic programme and its solver; docs/algorithm.md derives the formulas. Internal.

A threshold that is marked "tuned" affects only speed, and docs/performance.md shows what halving
and doubling it does. The others give the reason for their size.
"""
