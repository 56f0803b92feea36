"""A project's settings, files and cache. Runs no analysis."""
