"""Facts from outside the source: tracebacks and installed packages. Knows no rule."""
