"""The training loop: gradients, optimizers, modes and losses."""
