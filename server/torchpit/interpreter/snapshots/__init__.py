"""Copies what importing a module did from one run into the next. `loading.py` explains how."""
