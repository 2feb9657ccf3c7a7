"""Under `attach-repl run`, Python imports this at its start. It hands over to the app's own.

Any Python that the app starts reads this file, so it keeps to syntax that all of them know.
"""

import os
import sys

_here = os.path.dirname(__file__)
sys.path[:] = [_folder for _folder in sys.path if _folder != _here]

try:
    if sys.version_info[:2] >= (3, 10) and sys.implementation.name == "cpython":
        # This changes nothing, and raises in a subinterpreter, which must get no server.
        _signals = __import__("_signal")
        _signals.set_wakeup_fd(_signals.set_wakeup_fd(-1))
        _config = eval(os.environ["ATTACH_REPL_RUN"], {"__builtins__": {}})
        _path = os.fsdecode(_config["package"] + b"/bootstrap.py")
        _files = sys.modules["_frozen_importlib_external"]
        _scope = {"__name__": "bootstrap"}
        exec(_files.SourceFileLoader("bootstrap", _path).get_code("bootstrap"), _scope)
        eval("start(unpatched('posix'), unpatched('_thread'), config)", _scope, {"config": _config})
except Exception:  # the app starts all the same, and a client will say why it finds no server
    pass

# If the app has none, this raises the ImportError that `site` expects and ignores.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
