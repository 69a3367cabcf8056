"""`python -m stridewise.accel`."""

import sys

from ._launcher import main

if __name__ == "__main__":
    main(sys.argv[1:])
