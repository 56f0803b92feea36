"""Autograd graphs that are cut, shared, overwritten or carried across steps."""

from torchpit.query.graphs.cuts import *
from torchpit.query.graphs.loop_carried import *
from torchpit.query.graphs.overwritten import *
from torchpit.query.graphs.shared import *
