"""Trains the classifier and saves its weights."""

import torch
import torch.nn.functional as F

from data import make_batch
from model import WaveClassifier


def main():
    torch.manual_seed(0)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    model = WaveClassifier().to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    print("training for 200 steps", flush=True)

    for step in range(200):
        waves, labels = make_batch(64)
        waves, labels = waves.to(device), labels.to(device)
        logits, rebuilt = model(waves)
        class_loss = F.cross_entropy(logits, labels)
        rebuild_loss = F.mse_loss(rebuilt, waves)

        optimizer.zero_grad()
        class_loss.backward()
        rebuild_loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step}: loss {class_loss.item():.3f}")

    torch.save(model.state_dict(), "weights.pt")


if __name__ == "__main__":
    main()
