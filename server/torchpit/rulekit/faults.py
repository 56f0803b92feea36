"""Every fault, under one name."""

from torchpit.domain.faults.arguments import *  # noqa: F403
from torchpit.domain.faults.autograd import *  # noqa: F403
from torchpit.domain.faults.checkpoints import *  # noqa: F403
from torchpit.domain.faults.data import *  # noqa: F403
from torchpit.domain.faults.devices import *  # noqa: F403
from torchpit.domain.faults.dtypes import *  # noqa: F403
from torchpit.domain.faults.layers import *  # noqa: F403
from torchpit.domain.faults.modules import *  # noqa: F403
from torchpit.domain.faults.operands import *  # noqa: F403
from torchpit.domain.faults.positions import *  # noqa: F403
from torchpit.domain.faults.shapes import *  # noqa: F403
