"""jaxtyping, whose annotations declare shapes and dtypes."""
