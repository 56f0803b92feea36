"""Probes an installation of PyTorch. The rules judge what it finds."""
