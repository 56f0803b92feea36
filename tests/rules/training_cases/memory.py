"""Graphs that are kept, or built for nothing."""

from tests.rules.training_cases import Cases

CASES = Cases()
case = CASES.add

case(
    "validation_losses_kept",
    """
    for epoch in range(args.epochs):
        model.train()
        train_epoch()
        model.eval()
        total = 0.0
        for x, y in loader:
            total = total + loss_of(x, y)  # inference-with-grad
    """,
)
case(
    "features_extracted",
    """
    features = []
    model.eval()
    for x, _ in loader:
        features.append(model(x.to(device)).cpu())  # inference-with-grad
    """,
)
case(
    "predictions_extended",
    """
    def predict():
        model.eval()
        found = []
        for x, _ in loader:
            found.extend(model(x.to(device)).argmax(1).tolist())  # inference-with-grad
        return found
    train_epoch()
    predict()
    """,
)
case(
    "policy_gradient",
    """
    for episode in range(args.epochs):
        log_probs, total = [], 0
        for x, y in loader:
            log_probs.append(model(x).log_softmax(1).mean())
            total += log_probs[-1]
        opt.zero_grad()
        torch.stack(log_probs).sum().backward()
        opt.step()
    """,
)
case(
    "meter",
    """
    class Meter:
        def __init__(self):
            self.sum = 0
        def update(self, value, n):
            self.sum += value * n
    meter = Meter()
    for x, y in loader:
        loss = loss_of(x, y)
        meter.update(loss, 8)  # graph-accumulated
        opt.zero_grad()
        loss.backward()
        opt.step()
    """,
)
case(
    "history_in_a_dict",
    """
    def step(x, y):
        loss = loss_of(x, y)
        opt.zero_grad()
        loss.backward()
        opt.step()
        return loss
    history, sums = {"loss": []}, collections.defaultdict(float)
    for x, y in loader:
        loss = step(x, y)
        history["loss"].append(loss)  # graph-accumulated
        sums["loss"] += loss  # graph-accumulated
    """,
)
case(
    "sum_in_an_uncalled_function",
    """
    def fit(net, optimizer, loss_fn, batches):
        total = 0
        for x, y in batches:
            loss = loss_fn(net(x), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss  # graph-accumulated
        return total
    """,
)
case(
    "sum_with_accumulated_gradients",
    """
    total = 0
    for i, (x, y) in enumerate(loader):
        loss = loss_of(x, y)
        (loss / args.every).backward()
        total += loss * 8  # graph-accumulated
        if (i + 1) % args.every == 0:
            opt.step()
            opt.zero_grad()
    """,
)
case(
    "bounded_history",
    """
    recent, outputs = collections.deque(maxlen=10), []
    for x, y in loader:
        loss = loss_of(x, y)
        recent.append(loss)
        outputs.append(loss)
        opt.zero_grad()
        loss.backward()
        opt.step()
        outputs.clear()
    """,
)
case(
    "loss_summed_over_several_batches",
    """
    total = 0
    for i, (x, y) in enumerate(loader):
        total += loss_of(x, y)
        if (i + 1) % args.every == 0:
            opt.zero_grad()
            total.backward()
            opt.step()
            total = 0
    """,
)
case(
    "losses_logged_by_name",
    """
    sums = collections.defaultdict(float)
    for x, y in loader:
        parts = {"fit": loss_of(x, y), "size": model.fc.weight.norm()}
        opt.zero_grad()
        sum(parts.values()).backward()
        opt.step()
        for name, value in parts.items():
            sums[name] += value  # graph-accumulated
    """,
)
case(
    "history_of_epochs",
    """
    history = []
    for epoch in range(args.epochs):
        for x, y in loader:
            loss = loss_of(x, y)
            opt.zero_grad()
            loss.backward()
            opt.step()
        history.append(loss.cpu())  # graph-accumulated
    """,
)
case(
    "truncated_backpropagation",
    """
    cell, state = nn.GRUCell(4, 4), torch.zeros(8, 4)
    own = torch.optim.Adam(cell.parameters())
    for chunk in torch.randn(10, 5, 8, 4):
        state, loss = state.detach(), 0
        for x in chunk:
            state = state + cell(x, state)
            loss = loss + state.mean()
        own.zero_grad()
        loss.backward()
        own.step()
    """,
)
