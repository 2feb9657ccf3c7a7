"""Let any process of this user trace this one and its forks, where Yama allows only ancestors.

It uses `_ctypes`, since `ctypes` would load modules that some tests need the app not to have.
"""

import _ctypes
import os

_PR_SET_PTRACER, _ANY = 0x59616D61, -1


def _allow() -> None:
    prctl = _ctypes.dlsym(_ctypes.dlopen(None), "prctl")
    _ctypes.call_function(prctl, (_PR_SET_PTRACER, _Word(_ANY), None, None, None))


class _Word(_ctypes._SimpleCData):
    _type_ = "l"


_allow()
os.register_at_fork(after_in_child=_allow)
