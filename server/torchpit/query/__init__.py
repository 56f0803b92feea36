"""Questions about what a run did: order, absence and provenance. Knows no rule."""
