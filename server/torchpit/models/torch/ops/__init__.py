"""Tensor ops, one row each. Function, method, operator and in-place forms derive from it."""
