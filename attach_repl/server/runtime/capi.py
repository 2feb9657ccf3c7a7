"""The two functions of CPython's C API that Python does not offer. Loaded when first needed.

They go through `_ctypes`: `ctypes` imports much more, and its `pythonapi` is the app's.
"""

from __future__ import annotations

import _ctypes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_c: Any = _ctypes


class _Word(_c._SimpleCData):  # type: ignore[misc]
    _type_ = "P"


class _Int(_c._SimpleCData):  # type: ignore[misc]
    _type_ = "i"


class _Function(_c.CFuncPtr):  # type: ignore[misc]
    _flags_ = _c.FUNCFLAG_CDECL | _c.FUNCFLAG_PYTHONAPI
    _argtypes_ = (_Word, _Word)
    _restype_ = _Int


def _address(name: str) -> int:
    return int(_c.dlsym(_c.dlopen(None, _c.RTLD_LOCAL), name))


_set_async_exc = _Function(_address("PyThreadState_SetAsyncExc"))
_add_pending_call = _Function(_address("Py_AddPendingCall"))


def raise_in_thread(ident: int, exception: type[BaseException]) -> None:
    _set_async_exc(ident, id(exception))


def test_on_main_thread(immortal: object) -> bool:
    """Have the main thread call `bool(immortal)` when it next runs bytecode. It must give False.

    `PyObject_IsTrue` has a pending call's signature, and unlike a ctypes callback it passes an
    exception on to the app.
    """
    return bool(_add_pending_call(_address("PyObject_IsTrue"), id(immortal)) == 0)


def type_modified(cls: type) -> None:
    """Tell the method caches that a class's dict has been changed behind their back."""
    _Function(_address("PyType_Modified"))(id(cls), None)
