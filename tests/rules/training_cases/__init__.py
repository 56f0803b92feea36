"""Forms of the training bugs, and working idioms that look like them.

A line that ends in `# rule-name` must get that finding, and no other line may get any.
"""

import textwrap

from tests.support.analysis import program

SETUP = """
import argparse, collections, copy, time
from torch.utils.data import DataLoader
parser = argparse.ArgumentParser()
parser.add_argument("--amp", action="store_true")
parser.add_argument("--clip", type=float, default=1.0)
parser.add_argument("--epochs", type=int, default=5)
parser.add_argument("--every", type=int, default=4)
args = parser.parse_args()
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.drop, self.out = nn.Linear(4, 8), nn.Dropout(0.5), nn.Linear(8, 3)
    def forward(self, x):
        return self.out(self.drop(self.fc(x)))
    def predict(self, x):
        return self(x).argmax(1)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = Net().to(device)
opt = torch.optim.Adam(model.parameters())
criterion = nn.CrossEntropyLoss()
loader = DataLoader(load_dataset(), batch_size=8)
def loss_of(x, y):
    return criterion(model(x.to(device)), y.to(device))
def train_epoch():
    for x, y in loader:
        opt.zero_grad()
        loss_of(x, y).backward()
        opt.step()
"""


class Cases(dict):
    def add(self, name, source):
        self[name] = program(SETUP + textwrap.dedent(source))
