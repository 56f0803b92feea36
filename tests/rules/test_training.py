"""Forms of the training bugs, and working idioms that look like them.

A line that ends in `# rule-name` must get that finding, and no other line may get any.
"""

import re
import textwrap

import pytest

from tests.support.analysis import findings_in, fixed, program
from tests.support.project import Project
from torchpit.analysis.catalogue import all_rules

NAMES = {entry.name for entry in all_rules() if entry.category == "training"}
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
CASES = {}


def case(name, source):
    CASES[name] = program(SETUP + textwrap.dedent(source))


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
    "cleared_once_an_epoch",
    """
    for epoch in range(args.epochs):
        opt.zero_grad()
        for x, y in loader:
            loss_of(x, y).backward()  # missing-zero-grad
            opt.step()
    """,
)
case(
    "accumulation_never_cleared",
    """
    for i, (x, y) in enumerate(loader):
        loss_of(x, y).backward()
        if (i + 1) % args.every == 0:
            opt.step()  # missing-zero-grad
    """,
)
case(
    "one_of_two_optimizers_cleared",
    """
    head = nn.Linear(3, 3).to(device)
    other = torch.optim.SGD(head.parameters())
    for x, y in loader:
        opt.zero_grad()
        criterion(head(model(x)), y).backward()  # missing-zero-grad
        opt.step()
        other.step()
    """,
)
case(
    "closure",
    """
    lbfgs = torch.optim.LBFGS(model.parameters())
    for x, y in loader:
        def closure():
            lbfgs.zero_grad()
            loss = loss_of(x, y)
            loss.backward()
            return loss
        lbfgs.step(closure)
    """,
)
case(
    "step_without_parentheses",
    """
    net = Net()
    own = torch.optim.SGD(net.parameters())
    for x, y in loader:
        own.zero_grad()
        criterion(net(x), y).backward()
        own.step  # gradients-not-applied
    """,
)
case(
    "step_forgotten",
    """
    head = nn.Linear(3, 3).to(device)
    other = torch.optim.SGD(head.parameters())
    for x, y in loader:
        other.zero_grad()
        head(torch.randn(3, device=device)).sum().backward()  # gradients-not-applied
    """,
)
case(
    "optimizer_on_the_copy",
    """
    online = Net()
    target = copy.deepcopy(online)
    other = torch.optim.SGD(target.parameters())  # gradients-not-applied
    for x, y in loader:
        other.zero_grad()
        criterion(online(x), y).backward()
        other.step()
    """,
)
case(
    "gradients_handed_to_a_shared_model",
    """
    local = Net()
    for x, y in loader:
        local.zero_grad()
        criterion(local(x), y).backward()
        for own, shared in zip(local.parameters(), model.parameters()):
            shared._grad = own.grad
        opt.step()
    """,
)
case(
    "cleared_late_in_an_uncalled_function",
    """
    def fit(net, optimizer, batches):
        for x, y in batches:
            criterion(net(x), y).backward()
            optimizer.zero_grad()  # gradients-not-applied
            optimizer.step()
    """,
)
case(
    "clipped_late_under_a_flag",
    """
    for x, y in loader:
        opt.zero_grad()
        loss_of(x, y).backward()
        opt.step()
        if args.clip > 0:
            nn.utils.clip_grad_norm_(model.parameters(), args.clip)  # clip-misplaced
    """,
)
case(
    "clipped_early_in_an_uncalled_function",
    """
    def fit(net, optimizer, batches):
        for x, y in batches:
            optimizer.zero_grad()
            loss = criterion(net(x), y)
            nn.utils.clip_grad_norm_(net.parameters(), 1.0)  # clip-misplaced
            loss.backward()
            optimizer.step()
    """,
)
case(
    "clipped_while_scaled",
    """
    scaler = torch.amp.GradScaler(enabled=args.amp)
    for x, y in loader:
        opt.zero_grad()
        scaler.scale(loss_of(x, y)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), args.clip)  # clip-misplaced
        scaler.step(opt)
        scaler.update()
    """,
)
case(
    "scaler_under_a_flag",
    """
    scaler = torch.amp.GradScaler() if args.amp else None
    for i, (x, y) in enumerate(loader):
        loss = loss_of(x, y)
        if scaler is not None:
            scaler.scale(loss).backward()
        else:
            loss.backward()
        if (i + 1) % args.every == 0:
            if scaler is not None:
                scaler.unscale_(opt)
            nn.utils.clip_grad_norm_(model.parameters(), args.clip)
            if scaler is not None:
                scaler.step(opt)
                scaler.update()
            else:
                opt.step()
            opt.zero_grad()
    """,
)
case(
    "unscaled_for_every_batch",
    """
    scaler = torch.amp.GradScaler()
    for i, (x, y) in enumerate(loader):
        scaler.scale(loss_of(x, y)).backward()
        scaler.unscale_(opt)  # amp-misuse
        if (i + 1) % 4 == 0:
            scaler.step(opt)
            scaler.update()
            opt.zero_grad()
    """,
)
case(
    "probabilities_under_autocast",
    """
    for x, y in loader:
        with torch.autocast("cuda"):
            p = model(x.to(device)).sigmoid()
            F.binary_cross_entropy(p, torch.ones_like(p))  # amp-misuse
            with torch.autocast("cuda", enabled=False):
                loss = F.binary_cross_entropy(p.float(), torch.ones_like(p))
        loss.backward()
    """,
)
case(
    "scheduler_before_the_epoch",
    """
    scheduler = torch.optim.lr_scheduler.StepLR(opt, 3)
    for epoch in range(args.epochs):
        scheduler.step()  # scheduler-order
        train_epoch()
    """,
)
case(
    "scheduler_before_each_step",
    """
    scheduler = torch.optim.lr_scheduler.StepLR(opt, 3)
    for x, y in loader:
        opt.zero_grad()
        loss_of(x, y).backward()
        scheduler.step()  # scheduler-order
        opt.step()
    """,
)
case(
    "scheduler_fast_forwarded",
    """
    scheduler = torch.optim.lr_scheduler.StepLR(opt, 3)
    for fold in range(args.every):
        for _ in range(args.epochs):
            scheduler.step()
        train_epoch()
    """,
)
case(
    "optimizer_built_in_the_step",
    """
    def step(x, y):
        own = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)  # optimizer-recreated
        own.zero_grad()
        loss_of(x, y).backward()
        own.step()
    for x, y in loader:
        step(x, y)
    """,
)
case(
    "optimizer_for_each_copy",
    """
    for x, y in loader:
        local = copy.deepcopy(model)
        own = torch.optim.Adam(local.parameters())
        criterion(local(x), y).backward()
        own.step()
    """,
)
case(
    "activation_as_an_attribute",
    """
    class Head(nn.Module):
        def __init__(self):
            super().__init__()
            self.fc = nn.Linear(4, 3)
            self.softmax = nn.Softmax(dim=1)
        def forward(self, x):
            return self.softmax(self.fc(x))  # activation-before-loss
    head = Head()
    for x, y in loader:
        criterion(head(x).view(-1, 3), y).backward()
    """,
)
case(
    "activation_on_an_unknown_model",
    """
    def fit(net, x, y):
        return F.binary_cross_entropy_with_logits(torch.sigmoid(net(x)), y)  # activation-before-loss
    """,
)
case(
    "softmax_layer_without_dim",
    """
    head = nn.Sequential(nn.Linear(4, 3), nn.LogSoftmax())  # implicit-softmax-dim
    head(torch.randn(8, 4))
    """,
)
case(
    "head_replaced_after_the_optimizer",
    """
    net = Net()
    own = torch.optim.SGD(net.parameters())  # gradients-not-applied
    net.out = nn.Linear(8, 10)
    for x, y in loader:
        own.zero_grad()
        criterion(net(x), y).backward()
        own.step()
    """,
)
case(
    "head_replaced_and_added_to_the_optimizer",
    """
    model.out = nn.Linear(8, 10).to(device)
    opt.add_param_group({"params": model.out.parameters()})
    train_epoch()
    """,
)
case(
    "only_the_head_optimized",
    """
    net = Net()
    own = torch.optim.SGD(net.out.parameters())
    for x, y in loader:
        own.zero_grad()
        criterion(net(x), y).backward()
        own.step()
    """,
)
case(
    "encoder_and_decoder_give_one_finding",
    """
    decoder, outputs = nn.Linear(3, 4).to(device).eval(), []
    model.eval()
    for x, _ in loader:
        code = model(x)  # inference-with-grad
        outputs.append(decoder(code))
    """,
)
case(
    "trainer_class",
    """
    class Trainer:
        def __init__(self):
            self.net = nn.DataParallel(Net())
            self.optimizer = torch.optim.AdamW(self.net.parameters())
            self.losses = []
        def step(self, x, y):
            loss = criterion(self.net(x), y)
            loss.backward()  # missing-zero-grad
            self.optimizer.step()
            return {"loss": loss}
        @torch.no_grad()
        def evaluate(self):
            return [self.net(x).argmax(1) for x, _ in loader]  # missing-eval
        def fit(self):
            for epoch in range(args.epochs):
                for x, y in loader:
                    self.losses.append(self.step(x, y)["loss"])  # graph-accumulated
                self.evaluate()
    Trainer().fit()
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


def own_findings(source):
    return [finding for finding in findings_in(source) if finding.rule in NAMES]


@pytest.mark.parametrize("source", CASES.values(), ids=CASES)
def test_the_marked_lines_are_found_and_each_fix_ends_its_finding(source):
    lines = source.split("\n")
    expected = [(m[1], line) for line in lines if (m := re.search(r"  # ([a-z-]+)$", line))]
    found = own_findings(source)
    assert [(f.rule, lines[f.span.start.line - 1]) for f in found] == expected
    for fix in (fix for finding in found for fix in finding.fixes):
        assert len(own_findings(fixed(source, fix))) < len(found), fix.title


def test_a_cudnn_traceback_leads_to_the_forward_pass_in_eval_mode(tmp_path):
    body = """
        rnn = nn.GRU(2, 2)
        opt = torch.optim.SGD(rnn.parameters())
        rnn.eval()
        output, _ = rnn(torch.randn(3, 1, 2))
        output.sum().backward()
        opt.step()
    """
    project = Project(tmp_path, program(body))
    (finding,) = project.explain(
        'Traceback (most recent call last):\n  File "main.py", line 8, in <module>\n'
        "    output.sum().backward()\n"
        "RuntimeError: cudnn RNN backward can only be called in training mode\n"
    )
    assert (finding.rule, finding.span.start.line) == ("missing-train", 7)
    project.apply(finding.fixes[0])
    assert "rnn.train()\noutput, _ =" in project.source


@pytest.mark.parametrize(
    ("calls", "advice"),
    [
        ("scaler.step(opt)", "none of this optimizer's weights has a gradient"),
        ("loss.backward(); scaler.update()", "needs a `scaler.step(optimizer)`"),
    ],
)
def test_a_scaler_that_saw_no_gradients_is_explained(calls, advice, tmp_path):
    body = f"""
        model, scaler = nn.Linear(2, 1), torch.amp.GradScaler("cpu")
        opt = torch.optim.SGD(model.parameters())
        loss = scaler.scale(model(torch.ones(2)).sum())
        {calls}
    """
    finding = Project(tmp_path, program(body)).crash()
    assert finding.rule == "amp-misuse"
    assert advice in finding.message


def test_an_overflow_outside_an_optimizer_is_no_hyperparameter(tmp_path):
    project = Project(
        tmp_path, program("torch.ones(1).half().masked_fill(torch.tensor([True]), -1e9)\n")
    )
    outcome = project.run()
    assert "without overflow" in outcome.output
    assert "bad-hyperparameter" not in [f.rule for f in project.explain(outcome.output)]
