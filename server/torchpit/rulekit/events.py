"""Every event, under one name."""

from torchpit.facts.events.core import *  # noqa: F403
from torchpit.facts.events.gradients import *  # noqa: F403
from torchpit.facts.events.loading import *  # noqa: F403
from torchpit.facts.events.modules import *  # noqa: F403
from torchpit.facts.events.ops import *  # noqa: F403
from torchpit.facts.events.timing import *  # noqa: F403
