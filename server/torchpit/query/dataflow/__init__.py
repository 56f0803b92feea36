"""Where a tensor comes from, who reads it, and who shares its memory."""

from torchpit.query.dataflow.aliases import *
from torchpit.query.dataflow.readers import *
from torchpit.query.dataflow.sources import *
