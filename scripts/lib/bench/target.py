"""What the benchmark attaches to: `python target.py busy|spinning|idle [manhole]`.

It imports nothing that Python has not loaded already, so that each tool pays for its own imports.
"""

import sys
import time

counter = 4242
longest_pause = 0.0

if "manhole" in sys.argv:  # the code change that it needs
    __import__("manhole").install(verbose=False)
print("ready")
if sys.argv[1] == "idle":
    time.sleep(3600)
nap = 0.001 * (sys.argv[1] == "busy")
before = time.perf_counter()
while True:
    if nap:
        time.sleep(nap)
    now = time.perf_counter()
    longest_pause = max(longest_pause, now - before - nap)
    before, modules = now, len(sys.modules)
