"""Tables of what Python, PyTorch and their neighbours do. Knows no syntax and no rule."""
