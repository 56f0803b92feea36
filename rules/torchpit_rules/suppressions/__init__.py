"""Comments that no longer do anything. Off by default."""
