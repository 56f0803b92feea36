"""A fault on a path that no run takes is no finding, and one on a path that may run stays."""

FLAGS = """
    import argparse
    from elsewhere import config, engine
    parser = argparse.ArgumentParser()
    parser.add_argument("--classes", type=int, default=3)
    classes = parser.parse_args().classes
    labels = torch.zeros(8, dtype=torch.long)
    scores = nn.Linear(4, classes)(torch.ones(8, 4))
    criterion = nn.CrossEntropyLoss() if classes > 1 else nn.BCEWithLogitsLoss()
"""
BLOCK = """
    from elsewhere import engine
    class Block(nn.Module):
        def __init__(self, has_shortcut):
            super().__init__()
            self.body = nn.Linear(4, 6)
            self.project = nn.Linear(4, 6) if has_shortcut else None
        def forward(self, x):
            shortcut = x if self.project is None else self.project(x)
            return self.body(x) + shortcut
"""


def test_two_spellings_of_one_test_are_not_combined(alarms):
    use = """
        if classes == 1:
            loss = criterion(scores.squeeze(1), labels.float())
        else:
            loss = criterion(scores, labels)
    """
    assert alarms(FLAGS, use) == []


def test_the_usual_alternative_is_still_checked(alarms):
    use = "if classes != 1:\n    loss = criterion(scores, labels.float())\n"
    assert alarms(FLAGS, use) == ["loss-target-dtype"]


def test_an_alternative_that_nothing_rules_out_is_still_checked(alarms):
    assert alarms(FLAGS, "loss = criterion(scores, labels)\n") == ["loss-shape-mismatch"]


def test_a_default_size_says_nothing_where_the_flag_has_another_value(alarms):
    use = "if classes == 1:\n    print(scores.squeeze(1).permute(0))\n"
    assert alarms(FLAGS, use) == []


def test_an_operand_may_be_tested_in_another_way(alarms):
    source = """
        def update(factor, previous, is_scalar):
            term = torch.tensor(1.0) if is_scalar else previous
            if factor.dim() == 2:
                return term[:, 0]
            return term
    """
    assert alarms(source) == []


def test_a_fault_with_both_alternatives_does_not_depend_on_the_choice(alarms):
    source = """
        from elsewhere import config
        batches = [torch.ones(2, 3)] if config.is_small else (torch.ones(9, 3),)
        for batch in batches:
            if config.projects:
                nn.Linear(4, 1)(batch)
    """
    assert alarms(source) == ["matmul-shape-mismatch"]


def test_forgetting_an_attribute_adds_no_finding(alarms):
    run = "block = Block(engine.has_shortcut)\nengine.prepare(block)\nblock(torch.ones(2, 4))\n"
    assert alarms(BLOCK, run) == []
    assert alarms(BLOCK, "Block(False)(torch.ones(2, 4))\n") == ["broadcast-mismatch"]


def test_the_weights_are_not_taken_for_an_input_that_is_none(alarms):
    source = """
        from elsewhere import config
        def speaker(index=None):
            return nn.Embedding(9, 4)(index) if config.speakers else None
        speaker()
    """
    assert alarms(source) == []


def test_data_need_not_fit_the_arms_for_other_types(alarms):
    source = """
        import spaces
        def encode(observation, space):
            if isinstance(space, spaces.Grid):
                return observation.permute(1, 0)
            if isinstance(space, (spaces.Image, spaces.Video)):
                return observation.permute(2, 0, 1)
            return observation
        encode(torch.ones(3), spaces.Line())
    """
    assert alarms(source) == []


def test_each_type_may_come_from_a_caller_out_of_sight(alarms):
    source = """
        def encode(observation):
            if isinstance(observation, list):
                return torch.ones(3).permute(1, 0)
    """
    assert alarms(source) == ["dim-out-of-range"]


def test_a_flag_may_choose_both_the_model_and_the_device(alarms):
    source = """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--smoke", action="store_true")
        if parser.parse_args().smoke:
            model, device = nn.Linear(4, 1), "cpu"
        else:
            model, device = nn.Sequential(nn.Linear(4, 1)), "cuda"
        model.to(device)
        model(torch.ones(2, 4).to(device))
    """
    assert alarms(source) == []
    assert alarms(source.replace("model.to(device)", "pass")) == ["device-mismatch"]


def test_the_text_of_a_layer_is_no_free_choice(alarms):
    source = """
        layer = nn.Linear(4, 4)
        wanted = [0] if str(layer).split("(")[0] == "Linear" else [0, 1]
        for index in wanted:
            list(layer.parameters())[index].size(1)
    """
    assert alarms(source) == []
