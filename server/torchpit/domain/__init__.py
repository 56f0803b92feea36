"""What the analysis knows: values, the heap, events and faults. Knows no syntax and no op."""
