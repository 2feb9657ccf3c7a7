"""CPython's flags of code objects and of `compile`. `inspect` and `ast` are slow imports."""

OPTIMIZED = 0x01  # a function's code, not a class body's or a module's
NEWLOCALS = 0x02
VARARGS = 0x04
VARKEYWORDS = 0x08
GENERATOR = 0x20
COROUTINE = 0x80
ITERABLE_COROUTINE = 0x100
ASYNC_GENERATOR = 0x200

ONLY_AST = 0x400
TOP_LEVEL_AWAIT = 0x2000

HEAP_TYPE = 1 << 9  # of a class's `__flags__`: it is written in Python, or made like one
