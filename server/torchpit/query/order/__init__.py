"""What happens before, after or never, in a run and in the source."""

from torchpit.query.order.absence import *
from torchpit.query.order.in_source import *
from torchpit.query.order.in_time import *
