import argparse

import torch

args = argparse.ArgumentParser().parse_args([])
torch.save({"args": args}, "net.pt")
with torch.serialization.safe_globals([argparse.Namespace]):
    saved = torch.load("net.pt", map_location="cpu")
