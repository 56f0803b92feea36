"""Terminal text to frames and messages. Knows no rule."""
