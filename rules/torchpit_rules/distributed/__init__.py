"""Training on several GPUs or in several processes."""
