"""einops. These tables load when a program names the package."""
