"""Each distribution, with each of its parameters in turn requiring grad, against real torch."""

import pytest

from tests.support.analysis import MAIN, program, trace_of
from tests.support.reality import claims_in, contradictions, run_recording
from torchpit.facts.faults import Fault

FAMILIES = [
    *(f"{name}(a, b)" for name in ("Normal", "Laplace", "Cauchy", "Gumbel", "LogNormal")),
    *("Gamma(a, b)", "Beta(a, b)", "StudentT(a, 0.0, b)", "Uniform(a, b + 1)", "Normal(0.0, b)"),
    *("Exponential(a)", "HalfNormal(a)", "Poisson(a)", "Dirichlet(a)"),
    *(
        f"{name}({chances}=a)"
        for name in ("Bernoulli", "Geometric", "Binomial", "Categorical", "OneHotCategorical")
        for chances in ("probs", "logits")
    ),
    "Multinomial(4, a)",
    "MultivariateNormal(a, torch.eye(3) * b)",
    "Independent(D.Normal(a, b), 1)",
]
SOURCE = """
import torch.distributions as D
a = torch.full((2, 3), 0.5, requires_grad={0})
b = torch.full((3,), 0.5, requires_grad={1})
d = D.{2}
sample = d.sample((4,))
log_prob = d.log_prob(sample)
sizes = torch.zeros(d.batch_shape + (7,) + d.event_shape)
mean = d.mean
for _ in range(1):
    try:
        rsample = d.rsample()
    except NotImplementedError:
        pass
    try:
        entropy = d.entropy()
        divergence = D.kl_divergence(d, d)
    except NotImplementedError:
        pass
with torch.no_grad():
    frozen = D.{2}
later = frozen.log_prob(sample)
"""


@pytest.mark.parametrize("flags", [(True, False), (False, True)])
@pytest.mark.parametrize("family", FAMILIES)
def test_torch_contradicts_no_claim(family, flags):
    source = program(SOURCE.format(*flags, family))
    trace = trace_of(source)
    claims, seen = claims_in([trace], MAIN), run_recording(source)
    wrong = [
        (place, problem)
        for place, facts in claims.items()
        if facts is not None
        for real in seen.get(place, ())
        for problem in contradictions(facts, real)
    ]
    assert wrong == []
    assert trace.events(Fault) == []
    for (line, name), facts in claims.items():
        if name in ("sample", "log_prob", "sizes"):
            real = seen[line, name][0]
            assert (facts.shape, facts.dtype.name, facts.requires_grad) == real[:3]
