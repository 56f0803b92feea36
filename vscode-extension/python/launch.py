"""Runs the copy of torchpit that is packed into the extension."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "packages"))

from torchpit.cli.main import main

if __name__ == "__main__":  # worker processes import this file too
    sys.exit(main())
