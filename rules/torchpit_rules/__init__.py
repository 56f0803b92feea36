"""The rules, one folder each, grouped by category."""
