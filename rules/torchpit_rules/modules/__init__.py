"""Modules that are put together wrongly."""
