"""What the source says at a site. Fixes need this; a finding should rest on values."""

from torchpit.query.syntax.conditionals import *
from torchpit.query.syntax.definitions import *
from torchpit.query.syntax.expressions import *
from torchpit.query.syntax.scripts import *
from torchpit.query.syntax.statements import *
