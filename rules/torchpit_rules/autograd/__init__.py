"""Graphs that are freed, stale or missing."""
