"""What the analysis can know: sizes, tensors, values, assumptions, events and faults."""
