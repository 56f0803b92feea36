"""Where tensors live, and the GPU's runtime."""
