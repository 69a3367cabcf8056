"""Our one logger. At debug level it tells each plan, each compile and each kernel that runs."""

import logging

LOG = logging.getLogger("stridewise")
