from pathlib import Path

from torch.utils.data import DataLoader

files = sorted(Path("images").glob("*.png"))
loader = DataLoader(files, shuffle=True)
