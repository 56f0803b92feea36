"""Drivers, builds and versions of PyTorch."""
