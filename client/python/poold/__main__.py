"""`python -m poold MODULE...` imports the modules and serves their handlers."""

import importlib
import sys

from .worker import serve

if len(sys.argv) < 2:
    sys.exit("usage: python -m poold MODULE...")
for module in sys.argv[1:]:
    importlib.import_module(module)
serve()
