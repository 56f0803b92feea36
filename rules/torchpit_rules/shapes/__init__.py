"""Shapes and memory layouts that do not fit."""
