"""Every event, under one name."""

from torchpit.domain.events.core import *  # noqa: F403
from torchpit.domain.events.gradients import *  # noqa: F403
from torchpit.domain.events.loading import *  # noqa: F403
from torchpit.domain.events.modules import *  # noqa: F403
from torchpit.domain.events.ops import *  # noqa: F403
from torchpit.domain.events.timing import *  # noqa: F403
