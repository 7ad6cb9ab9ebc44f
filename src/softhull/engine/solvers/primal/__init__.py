"""The solvers of LinearSVC and LinearSVR, which hold weights and no kernel. Internal.

docs/linear.md states the problems, and derives the methods and their duality gaps.
"""
