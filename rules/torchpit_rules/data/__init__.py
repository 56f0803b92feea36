"""Datasets, loaders and their worker processes."""
