"""NumPy, as far as it feeds tensors."""
