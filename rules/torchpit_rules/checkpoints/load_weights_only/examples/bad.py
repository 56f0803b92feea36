import argparse

import torch

args = argparse.ArgumentParser().parse_args([])
torch.save({"args": args}, "net.pt")
saved = torch.load("net.pt", map_location="cpu")
