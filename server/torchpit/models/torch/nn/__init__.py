"""Modules, layers and losses. Each layer is defined through its functional op."""
