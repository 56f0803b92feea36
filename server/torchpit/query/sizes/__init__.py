"""Sizes and shapes: their numbers, their sources, and where to change them."""

from torchpit.query.sizes.changes import *
from torchpit.query.sizes.numbers import *
