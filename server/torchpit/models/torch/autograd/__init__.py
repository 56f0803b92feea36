"""Backward passes, grad modes and optimizers."""
