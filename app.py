"""FaST Studio's entry point. `python app.py` and `fast-studio` are the same program."""

import sys

from annotation.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
