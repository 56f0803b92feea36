"""Descriptions of edits, and the text changes that carry them out."""
