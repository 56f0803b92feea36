"""Every fault, under one name."""

from torchpit.facts.faults.arguments import *  # noqa: F403
from torchpit.facts.faults.autograd import *  # noqa: F403
from torchpit.facts.faults.checkpoints import *  # noqa: F403
from torchpit.facts.faults.data import *  # noqa: F403
from torchpit.facts.faults.devices import *  # noqa: F403
from torchpit.facts.faults.dtypes import *  # noqa: F403
from torchpit.facts.faults.layers import *  # noqa: F403
from torchpit.facts.faults.modules import *  # noqa: F403
from torchpit.facts.faults.operands import *  # noqa: F403
from torchpit.facts.faults.positions import *  # noqa: F403
from torchpit.facts.faults.shapes import *  # noqa: F403
