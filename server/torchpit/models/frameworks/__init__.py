"""Frameworks that move, wrap and train a model on the user's behalf."""
