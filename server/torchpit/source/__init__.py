"""Text, positions, parsing and the workspace snapshot. Knows nothing of PyTorch."""
