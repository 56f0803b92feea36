"""Programs whose data and settings come from files. `# name.py` starts another module."""

PROGRAMS = {
    "a graph cut in a helper": """
        from metrics import penalty
        from store import batches
        model = nn.Linear(6, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for x, y in batches():
            loss = penalty(model(x.float()), y)
            loss.backward()
            optimizer.step()
        # metrics.py
        def flat(values):
            return values.detach().reshape(-1)  # cause
        def penalty(predicted, wanted):
            return (flat(predicted) - wanted).abs().mean()
    """,
    "a graph cut in a model from a registry": """
        import zoo
        from store import batches, config
        model = getattr(zoo, config["model"])(config["width"])
        for x, y in batches():
            model.fit(x.float(), y)
        # zoo.py
        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.body = nn.Linear(width, 1)
            def score(self, x):
                return torch.tensor(self.body(x).tolist())  # cause
            def fit(self, x, y):
                self.score(x).mean().backward()
    """,
    "a graph carried in a helper": """
        from engine import Trainer
        from store import batches, config
        Trainer(config).fit(batches())
        # engine.py
        class Average:
            def __init__(self):
                self.value = None
            def update(self, new):
                self.value = new if self.value is None else 0.9 * self.value + 0.1 * new  # cause
                return self.value
        class Trainer:
            def __init__(self, config):
                self.model, self.baseline = nn.Linear(config["width"], 1), Average()
                self.optimizer = torch.optim.SGD(self.model.parameters(), config["lr"])
            def step(self, x):
                value = self.model(x.float()).tanh().mean()
                self.optimizer.zero_grad()
                (value - self.baseline.update(value)).pow(2).backward()
                self.optimizer.step()
            def fit(self, batches):
                for x, _ in batches:
                    self.step(x)
    """,
    "a graph carried by a step that a library calls": """
        from concurrent.futures import ThreadPoolExecutor
        from agent import Agent
        from store import batches, config
        agent = Agent(config["width"])
        list(ThreadPoolExecutor(1).map(agent.step, batches()))
        # agent.py
        class Agent(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.cell, self.state = nn.GRUCell(width, 3), torch.zeros(4, 3)
            def step(self, batch):
                self.state = self.cell(batch[0].float(), self.state)  # cause
                self.state.sum().backward()
    """,
    "a leaf lost before the optimizer": """
        from fitting import fit, start
        from store import config, table
        fit({"latent": start(table(), config["scale"])}, config)
        # fitting.py
        def start(rows, scale):
            latent = torch.tensor(rows, requires_grad=True)
            return latent * scale  # cause
        def fit(variables, config):
            return getattr(torch.optim, config["optimizer"])((variables["latent"],), config["lr"])
    """,
    "a leaf lost in a loaded tensor": """
        from fitting import Fitter
        from store import config
        Fitter("start.pt", config["device"]).optimizer()
        # fitting.py
        class Fitter:
            def __init__(self, path, device):
                pose = torch.load(path)
                pose.requires_grad = True
                self.pose = pose.to(device, torch.float64)  # cause
            def optimizer(self):
                return torch.optim.Adam([{"params": [self.pose], "lr": 0.1}])
    """,
    "a buffer overwritten in another method": """
        from moco import Contrast
        from store import batches, config
        model = Contrast(config["width"], config["queue"])
        for x, _ in batches():
            model(x.float()).backward()
        # moco.py
        class Contrast(nn.Module):
            def __init__(self, width, length):
                super().__init__()
                self.encoder, self.at = nn.Linear(width, 3), 0
                self.register_buffer("queue", torch.randn(length, 3))
            @torch.no_grad()
            def remember(self, keys):
                self.queue[self.at : self.at + len(keys)] = keys  # cause
            def forward(self, x):
                keys = self.encoder(x)
                scores = keys @ self.queue.T
                self.remember(keys)
                return scores.logsumexp(1).mean()
    """,
    "a buffer overwritten after an einsum": """
        from codes import Codebook
        from store import batches, config
        model = Codebook(**config["codebook"])
        for x, _ in batches():
            loss = model(x.float())
            model.update(x.float())
            loss.backward()
        # codes.py
        class Codebook(nn.Module):
            def __init__(self, width, size):
                super().__init__()
                self.encoder = nn.Linear(width, width)
                self.register_buffer("codes", torch.randn(size, width))
            def update(self, x):
                self.codes.mul_(0.9).add_(x.mean(0), alpha=0.1)  # cause
            def forward(self, x):
                return torch.einsum("bd,kd->bk", self.encoder(x), self.codes).mean()
    """,
    "a step inside a utility": """
        from store import batches, config
        from tools import make_optimizer, update
        maker = nn.Linear(config["width"], 4)
        critic = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
        first, second = make_optimizer(critic, config), make_optimizer(maker, config)
        for x, _ in batches():
            score = critic(maker(x.float())).mean()
            update(first, score, retain_graph=True)
            update(second, -score)
        # tools.py
        def make_optimizer(model, config):
            return getattr(torch.optim, config["optimizer"])(model.parameters(), config["lr"])
        def update(optimizer, loss, **options):
            optimizer.zero_grad()
            loss.backward(**options)
            optimizer.step()  # cause
    """,
    "a dtype from far above": """
        import zoo
        from store import config, table
        features = torch.from_numpy(table())  # cause
        features = (features - features.mean(0)) / features.std(0)
        model = getattr(zoo, config["model"])(config["width"])
        for part in features.split(4):
            model(part)
        # zoo.py
        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.body = nn.Sequential(nn.Linear(width, 3), nn.ReLU())
            def forward(self, x):
                return self.body(x)
    """,
    "a dtype from a dataset, into a product": """
        from data import Rows
        model = nn.Parameter(torch.randn(6, 2))
        for x in torch.utils.data.DataLoader(Rows(), 4):
            (x @ model).sum().backward()
        # data.py
        from store import table
        class Rows(torch.utils.data.Dataset):
            def __init__(self):
                self.rows = table()
            def __len__(self):
                return len(self.rows)
            def __getitem__(self, index):
                return torch.tensor(self.rows[index])  # cause
    """,
    "labels from a file, for training and for a test": """
        from store import table
        model, criterion = nn.Linear(6, 2), nn.CrossEntropyLoss()
        labels = torch.tensor(table()[:4, 0].round())  # cause
        held_out = torch.tensor(table()[4:8, 0].round())
        criterion(model(torch.ones(4, 6)), labels).backward()
        print(criterion(model(torch.ones(4, 6)), held_out))
    """,
    "targets from a file, in a model from a registry": """
        import zoo
        from store import config, table
        targets = torch.from_numpy(table())  # cause
        model, x = getattr(zoo, config["model"])(), torch.ones(12, 6)
        model.error(x, targets)
        # zoo.py
        class Net(nn.Module):
            def error(self, x, wanted):
                return F.binary_cross_entropy(x.sigmoid(), wanted)
    """,
    "targets from a file, refused by the backward pass": """
        from store import table
        targets = torch.from_numpy(table())  # cause
        loss = F.huber_loss(nn.Linear(6, 6)(torch.ones(12, 6)), targets)
        loss.backward()
    """,
    "ids from a file, for two tables": """
        from store import table
        words, places = nn.Embedding(2, 3), nn.Embedding(2, 3)
        ids = torch.tensor(table().round())  # cause
        positions = torch.tensor(table().round())
        vectors = words(ids)
        print(vectors + places(positions))
    """,
    "scores without a sigmoid, in a model from a registry": """
        import zoo
        from store import config
        scores = nn.Linear(6, 50)(torch.full((4, 6), 9.0))
        model, wanted = getattr(zoo, config["model"])(), torch.ones(4, 50)
        model.error(scores, wanted)
        # zoo.py
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.criterion = nn.BCELoss()  # cause
            def error(self, scores, wanted):
                return self.criterion(scores, wanted)
    """,
    "a loss for each sample, from a helper": """
        from store import batches
        def errors(predicted):
            return predicted.abs()  # cause
        loss = errors(nn.Linear(6, 1)(batches()[0][0]))
        loss.backward()
    """,
    "a squeeze from far above, into a norm": """
        from nets import Head, pooled
        from store import table
        head = Head().eval()
        for part in torch.from_numpy(table()).float().split(11):
            head(pooled(part[:, :, None]))
        # nets.py
        def pooled(maps):
            return F.adaptive_avg_pool1d(maps, 1).squeeze()  # cause
        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc, self.norm = nn.Linear(6, 3), nn.BatchNorm1d(3)
            def forward(self, x):
                return self.norm(self.fc(x).relu())
    """,
    "a squeeze from far above, into a softmax": """
        from nets import Net
        from store import table
        net = Net()
        for part in torch.from_numpy(table()).float().split(11):
            print(net(part).softmax(1))
        # nets.py
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(6, 3)
            def features(self, x):
                return F.adaptive_avg_pool1d(x[:, :, None], 1).squeeze()  # cause
            def forward(self, x):
                return self.fc(self.features(x))
    """,
    "a squeeze from far above, into a loss": """
        from nets import Net
        from store import table
        net = Net()
        for part in torch.from_numpy(table()).float().split(11):
            F.binary_cross_entropy_with_logits(net(part), part[:, 0])
        # nets.py
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(6, 1)
            def forward(self, x):
                return self.fc(x).squeeze()  # cause
    """,
    "a kernel too large for data from a file": """
        from store import batches, config
        first = nn.Conv1d(4, 2, 3)
        second = nn.Conv1d(2, 2, config["width"])  # cause
        nn.Sequential(first, nn.ReLU(), second)(batches()[0][0])
    """,
    "a width given to a model that a library calls": """
        from concurrent.futures import ThreadPoolExecutor
        from store import batches
        from zoo import Net
        net = Net(5)  # cause
        list(ThreadPoolExecutor(1).map(net.step, batches()))
        # zoo.py
        class Net(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.body = nn.Linear(width, 1)
            def step(self, batch):
                return self.body(batch[0].float())
    """,
    "a fixed batch size behind a norm's message": """
        from store import table
        data = torch.utils.data.TensorDataset(torch.from_numpy(table()).float())
        norm = nn.LayerNorm(6)
        for (x,) in torch.utils.data.DataLoader(data, 8):
            rows = x.view(8, -1)  # cause
            norm(rows)
    """,
    "a fixed batch size behind a product's message": """
        from store import table
        data = torch.utils.data.TensorDataset(torch.from_numpy(table()).float())
        layer = nn.Linear(6, 1)
        for (x,) in torch.utils.data.DataLoader(data, 8):
            rows = x.view(8, -1)  # cause
            layer(rows)
    """,
    "a squeeze from far above, into a maximum": """
        from nets import Net
        from store import table
        net = Net()
        for part in torch.from_numpy(table()).float().split(11):
            print(net(part).max(1))
        # nets.py
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(6, 6)
            def forward(self, x):
                pooled = F.adaptive_avg_pool2d(x[:, :, None, None], 1).squeeze()  # cause
                return self.fc(pooled.relu())
    """,
    "a leaf lost in the helper that makes it": """
        from fitting import start
        from store import config
        torch.optim.Adam([start(config["width"], 0.01)])
        # fitting.py
        def start(width, scale):
            latent = torch.randn(width, requires_grad=True)
            return latent * scale  # cause
    """,
    "a step behind a decorator": """
        import unittest.mock
        from store import batches, config
        from tools import Player
        @unittest.mock.patch.dict({})
        def main():
            maker, critic = Player(config["width"], 4), Player(4, 1)
            for x, _ in batches():
                score = critic.net(maker.net(x.float())).mean()
                critic.learn(score)
                maker.learn(-score)
        main()
        # tools.py
        class Player:
            def __init__(self, *sizes):
                self.net = nn.Linear(*sizes)
                self.optimizer = torch.optim.SGD(self.net.parameters(), 0.1)
            def learn(self, loss):
                self.optimizer.zero_grad()
                loss.backward(retain_graph=True)
                self.optimizer.step()  # cause
    """,
    "a graph carried in a returned state": """
        from nets import Model, repackage
        from store import batches, config
        model, state = Model(config["width"]), None
        for x, _ in batches():
            out, state = model(x.float(), state)  # cause
            out.mean().backward()
            state = repackage(state)
        # nets.py
        def repackage(state):
            return state[0].detach(), state[1]
        class Model(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.rnn = nn.LSTM(width, 3)
            def forward(self, x, state):
                return self.rnn(x, state)
    """,
    "a graph cut by a helper's NumPy": """
        from losses import total
        from store import batches, config
        model = nn.Linear(config["width"], 1)
        for x, y in batches():
            total({"fit": model(x.float())}, config).backward()
        # losses.py
        import numpy as np
        def to_array(tensor):
            return tensor.detach().cpu().numpy()  # cause
        def total(parts, config):
            values = [np.abs(to_array(part)).mean() for part in parts.values()]
            return torch.as_tensor(sum(values)) * config["scale"]
    """,
    "a buffer overwritten under no_grad": """
        from nets import Centers
        from store import batches, config
        model = Centers(config["width"])
        for x, _ in batches():
            model(x.float()).backward()
        # nets.py
        class Centers(nn.Module):
            def __init__(self, width):
                super().__init__()
                self.fc = nn.Linear(width, 3)
                self.register_buffer("centers", torch.randn(5, 3))
            def _update(self, z, distances):
                with torch.no_grad():
                    self.centers.index_add_(0, distances.argmin(1), z)  # cause
            def forward(self, x):
                z = self.fc(x)
                distances = F.linear(z, self.centers)
                self._update(z, distances)
                return distances.mean()
    """,
}
STORE = """\
import json
import numpy as np
import torch
with open("config.json") as file:
    config = json.load(file)
def table():
    return np.load("table.npy")
def batches():
    return torch.load("batches.pt")
"""
PREPARE = """\
import json
import numpy as np
import torch
config = dict(model="Net", optimizer="SGD", width=6, lr=0.1, scale=0.5, device="cpu", queue=8)
with open("config.json", "w") as file:
    json.dump({**config, "codebook": {"width": 6, "size": 5}}, file)
np.save("table.npy", np.random.rand(12, 6))
torch.save([(torch.rand(4, 6), torch.rand(4)) for _ in range(3)], "batches.pt")
torch.save(torch.zeros(3), "start.pt")
"""
