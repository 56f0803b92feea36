"""The protocol's methods. Each module has a `register` function that adds some to a server."""
