"""Built-ins and the standard library."""
