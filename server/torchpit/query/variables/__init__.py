"""Where a name is bound and read, and what it held."""

from torchpit.query.variables.bindings import *
from torchpit.query.variables.def_use import *
from torchpit.query.variables.observed import *
