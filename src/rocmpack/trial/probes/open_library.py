"""open_library.py SONAME: open a library as an application would, and bind all its symbols."""

import ctypes
import os
import sys

try:
    ctypes.CDLL(sys.argv[1], os.RTLD_NOW)
except OSError as error:
    sys.exit(f"error: {error}")
print("it opens", flush=True)
