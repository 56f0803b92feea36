"""Annotations that declare shapes and dtypes."""
