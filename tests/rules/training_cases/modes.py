"""Train and eval mode."""

from tests.rules.training_cases import Cases

CASES = Cases()
case = CASES.add

case(
    "validation_in_a_function",
    """
    def validate(net):
        correct = 0
        with torch.no_grad():
            for x, y in loader:
                correct += (net(x.to(device)).argmax(1) == y.to(device)).sum().item()  # missing-eval
        return correct
    for epoch in range(args.epochs):
        model.train()
        train_epoch()
        print(validate(model))
    """,
)
case(
    "validation_through_a_shared_helper",
    """
    train_epoch()
    with torch.no_grad():
        for x, y in loader:
            print(loss_of(x, y))  # missing-eval
    """,
)
case(
    "prediction_through_a_method",
    """
    model.load_state_dict(torch.load("w.pt", map_location=device))
    with torch.inference_mode():
        print(model.predict(torch.randn(1, 4, device=device)))  # missing-eval
    """,
)
case(
    "timing",
    """
    x = torch.randn(8, 4, device=device)
    with torch.no_grad():
        start = time.perf_counter()
        for _ in range(100):
            model(x)  # missing-eval
        print(time.perf_counter() - start)
    """,
)
case(
    "pretrained",
    """
    import torchvision
    net = torchvision.models.resnet18(weights="DEFAULT")
    with torch.no_grad():
        print(net(torch.randn(1, 3, 224, 224)).argmax())  # missing-eval
    """,
)
case(
    "smoke_test",
    """
    with torch.no_grad():
        print(model(torch.randn(1, 4, device=device)).shape)
    """,
)
PRETRAINED_PAIR = """
    class Pair(Net):
        def forward(self, x):
            return super().forward(x), self.fc(x)
    pair, x = Pair(), torch.randn(1, 4)
    pair.load_state_dict(torch.load("w.pt", map_location="cpu"))
    torch.set_grad_enabled(False)
"""
for name, use in {
    "unpacked": "high, low = pair(x)\n    print(high.size(), low.shape)",
    "indexed": "both = pair(x)\n    print(both[0].shape)",
    "iterated": "for part in pair(x):\n        print(part.shape)",
    "in_a_comprehension": "both = pair(x)\n    print([part.shape for part in both])",
    "and_read": "high, low = pair(x)  # missing-eval\n    print(high.shape, low)",
    "iterated_and_read": "for part in pair(x):  # missing-eval\n        print(part.shape, part)",
}.items():
    case(f"parts_measured_{name}", f"{PRETRAINED_PAIR}    {use}\n")
case(
    "statistics_refreshed",
    """
    train_epoch()
    with torch.no_grad():
        for x, _ in loader:
            model(x.to(device))
    """,
)
case(
    "dropout_switched_on_alone",
    """
    train_epoch()
    model.eval()
    model.drop.train()
    with torch.no_grad():
        print(model(torch.randn(1, 4, device=device)))
    """,
)
case(
    "generator_sampled",
    """
    G = nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4)).to(device)
    opt_g = torch.optim.Adam(G.parameters())
    for x, y in loader:
        fake = G(torch.randn(8, 2, device=device))
        opt.zero_grad()
        (model(fake.detach()).mean() - model(x.to(device)).mean()).backward()
        opt.step()
        opt_g.zero_grad()
        (-model(fake).mean()).backward()
        opt_g.step()
    with torch.no_grad():
        print(G(torch.randn(8, 2, device=device)))
    """,
)
case(
    "rollouts_and_a_target_network",
    """
    target, env = copy.deepcopy(model), make_env()
    for episode in range(args.epochs):
        state = env.reset()
        for t in range(200):
            with torch.no_grad():
                action = model(torch.tensor(state, device=device)).argmax().item()
            state, reward = env.step(action)
            if t % args.every == 0:
                x = torch.tensor(state, device=device)
                with torch.no_grad():
                    goal = reward + target(x)
                opt.zero_grad()
                F.mse_loss(model(x), goal).backward()
                opt.step()
        target.load_state_dict(model.state_dict())
    """,
)
case(
    "trained_by_a_framework",
    """
    import lightning
    class Lit(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = Net()
        def training_step(self, batch):
            return criterion(self.net(batch[0]), batch[1])
        def validation_step(self, batch):
            self.log("loss", criterion(self.net(batch[0]), batch[1]))
        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())
    lightning.Trainer().fit(Lit(), loader)
    """,
)
case(
    "accelerate_accumulates",
    """
    from accelerate import Accelerator
    accelerator = Accelerator()
    model, opt, loader = accelerator.prepare(model, opt, loader)
    for x, y in loader:
        with accelerator.accumulate(model):
            accelerator.backward(loss_of(x, y))
            if accelerator.sync_gradients:
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
            opt.step()
            opt.zero_grad()
    """,
)
case(
    "eval_left_on_by_a_function",
    """
    @torch.no_grad()
    def validate():
        model.eval()
        return sum(criterion(model(x), y).item() for x, y in loader)
    model.train()
    for epoch in range(args.epochs):
        for x, y in loader:
            opt.zero_grad()
            criterion(model(x), y).backward()  # missing-train
            opt.step()
        validate()
    """,
)
case(
    "eval_left_on_now_and_then",
    """
    for step, (x, y) in enumerate(loader):
        opt.zero_grad()
        criterion(model(x), y).backward()  # missing-train
        opt.step()
        if step % args.every == 0:
            model.eval()
            with torch.no_grad():
                print(model(x))
    """,
)
case(
    "phases",
    """
    for epoch in range(args.epochs):
        for phase in ("train", "val"):
            model.train(phase == "train")
            for x, y in loader:
                opt.zero_grad()
                with torch.set_grad_enabled(phase == "train"):
                    loss = loss_of(x, y)
                    if phase == "train":
                        loss.backward()
                        opt.step()
    """,
)
case(
    "adversarial_training",
    """
    def attack(x, y):
        model.eval()
        delta = torch.zeros_like(x, requires_grad=True)
        for _ in range(7):
            loss_of(x + delta, y).backward()
            delta.data += delta.grad.sign()
            delta.grad.zero_()
        model.train()
        return x + delta.detach()
    for x, y in loader:
        x = attack(x, y)
        opt.zero_grad()
        loss_of(x, y).backward()
        opt.step()
    """,
)
case(
    "model_out_of_sight",
    """
    import timm
    net = timm.create_model("resnet18").to(device)
    own, total = torch.optim.Adam(net.parameters()), 0
    for x, y in loader:
        loss = criterion(net(x), y)
        loss.backward()  # missing-zero-grad
        own.step()
        total += loss  # graph-accumulated
    """,
)
case(
    "frozen_teacher_in_eval_mode",
    """
    teacher = Net().to(device).eval()
    for x, y in loader:
        goal = teacher(x).detach()
        opt.zero_grad()
        F.mse_loss(model(x), goal).backward()
        opt.step()
    """,
)
case(
    "batch_norm_frozen_after_each_validation",
    """
    for epoch in range(args.epochs):
        model.train()
        model.drop.eval()
        train_epoch()
        model.eval()
        with torch.no_grad():
            print(model(torch.randn(8, 4, device=device)))
    """,
)
case(
    "mode_restored",
    """
    def validate(net):
        was_training = net.training
        net.eval()
        with torch.no_grad():
            print(net(torch.randn(8, 4, device=device)))
        net.train(was_training)
    for epoch in range(args.epochs):
        train_epoch()
        validate(model)
    """,
)
case(
    "saliency",
    """
    model.eval()
    maps = []
    for x, y in loader:
        x = x.to(device).requires_grad_()
        scores = model(x)
        scores.max().backward()
        maps.append(x.grad.abs())
    """,
)
case(
    "evaluation_before_each_epoch",
    """
    for epoch in range(args.epochs):
        with torch.no_grad():
            for x, y in loader:
                print(criterion(model(x), y))  # missing-eval
        train_epoch()
    """,
)
