"""All that runs inside the app: the standard library alone, on CPython 3.10 and later.

`bootstrap` is injected, and runs `loader`, which loads the rest under a private name. `lifecycle`
then starts the listener. docs/server.md has the map of the folders, and which thread runs what.

The modules that every attach loads import only the standard library's C modules, and `typing` only
for the type checker. That keeps an attach quick and small, and out of reach of monkey-patches.
"""
