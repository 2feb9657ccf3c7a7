"""All that runs inside the app: the standard library alone, on CPython 3.10 and later.

`bootstrap` is injected, and runs `loader`, which loads the rest under a private name. The path of
a request is `listener`, `requests`, `session`, `evaluation`.

The modules that every attach loads import only the standard library's C modules, and `typing` only
for the type checker. That keeps an attach quick and small, and out of reach of monkey-patches.
`protocol`, `devrule`, `commands` and `jsontext` are pure, and the client uses them too.
"""
