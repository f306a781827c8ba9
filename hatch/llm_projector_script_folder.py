"""mitmproxy refuses a folder as a script, so `-s FOLDER` becomes `-s FOLDER/__main__.py` before it looks."""

import os
import sys

for position, argument in enumerate(sys.argv[1:], start=1):
    script = os.path.join(argument, "__main__.py")
    if sys.argv[position - 1] in ("-s", "--scripts") and os.path.isfile(script):
        sys.argv[position] = script
