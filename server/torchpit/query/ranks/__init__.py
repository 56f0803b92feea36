"""The processes of a distributed job."""

from torchpit.query.ranks.replicas import *
from torchpit.query.ranks.uses import *
