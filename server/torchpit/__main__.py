import sys

from torchpit.cli.main import main

sys.exit(main())
