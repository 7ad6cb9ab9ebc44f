"""The solver of the problem that is restricted to the span of a few vectors.

With the vectors' Gram matrix G and the rows' kernel values K, it solves

    minimise over a, b     a' G a / 2 + loss(K a + b),

and for a loss with nu also over the width. K is computed in strips, and never held.
"""
