"""Code that is right but slow. These rules are off by default."""
