"""Follows a program without running it, and records what it does. Knows no rule."""
