"""Exact arithmetic on secret shares. docs/engine.md gives the argument for each operation.

It assumes that every party follows the protocol, and that the helper colludes with nobody. Any number of data parties
may pool what they see.

From the bottom up: `ring`, `masks` and `kernels` are plain array code. `engine` and `roles` move bytes. `values` has
the types.
"""
