"""torchvision and PIL."""
