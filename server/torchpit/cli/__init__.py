"""The commands, and all that is written to a terminal."""
