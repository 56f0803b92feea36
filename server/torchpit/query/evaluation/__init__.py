"""Forward passes that serve evaluation, and results that nothing uses."""

from torchpit.query.evaluation.passes import *
from torchpit.query.evaluation.unused_results import *
