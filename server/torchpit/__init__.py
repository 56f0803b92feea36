"""Finds PyTorch's pitfalls in source files and tracebacks. Every module here is internal."""

__version__ = "0.1.0"
