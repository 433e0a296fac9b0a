"""Fixed-point operators, functions and solvers on shares.

`products`, `columns`, `borrows`, `comparisons`, `binary` and `lookups` are the protocols. `polynomials`, `functions`,
`ranking` and `solving` are composed of those, and touch no mask.
"""
