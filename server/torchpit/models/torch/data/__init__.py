"""`torch.utils.data`: from a dataset to a batch."""
