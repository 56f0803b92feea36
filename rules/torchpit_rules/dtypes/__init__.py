"""Element types and the values that ops accept."""
