"""Each module rewrites one way of printing errors into Python's own layout."""
