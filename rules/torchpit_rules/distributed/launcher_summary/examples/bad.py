import os

import torch.multiprocessing as mp


def train(rank):
    os._exit(3)


if __name__ == "__main__":
    mp.start_processes(train, start_method="fork")
