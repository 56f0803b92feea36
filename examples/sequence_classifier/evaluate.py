"""Measures the accuracy of the saved weights."""

import torch

from data import make_batch
from model import WaveClassifier


def main():
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = WaveClassifier().to(device)
    model.load_state_dict(torch.load("weights.pt"))
    model.eval()

    waves, labels = make_batch(512)
    with torch.no_grad():
        logits, _ = model(waves.to(device))
    accuracy = (logits.argmax(dim=1).cpu() == labels).float().mean()
    print(f"accuracy {accuracy.item():.2f}")


if __name__ == "__main__":
    main()
