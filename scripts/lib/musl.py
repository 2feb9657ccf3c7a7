"""CPython 3.11 on musl, the C library of Alpine, built from Debian's source packages."""

from __future__ import annotations

import functools
import os
import shutil
import tempfile
from pathlib import Path

from . import debian, toolchain
from .debian import run

_MACHINE = os.uname().machine
# CPython 3.11's setup.py asks the compiler for its triplet, and adds the system's folders, whose
# headers and libraries are glibc's. This wrapper answers for musl, and drops those folders.
_COMPILER = f"""#!/bin/sh
if [ "$1" = --print-multiarch ]; then echo {_MACHINE}-linux-musl; exit; fi
for word do
    shift
    case "$word" in
        -I/usr/include* | -I/usr/local/* | -L/usr/lib* | -L/usr/local/*) ;;
        *) set -- "$@" "$word" ;;
    esac
done
exec musl-gcc -w "$@"
"""


def compiler() -> str:
    return debian.program("musl-gcc", "musl-tools")


@functools.cache
def python() -> Path:
    """The interpreter. It has ctypes and ssl, and no module that needs another library."""
    compiler()
    return debian.built("musl", "3.11 with ssl, on musl 1.2.5", _build) / "bin" / "python3.11"


@functools.cache
def idle(state: str) -> Path:
    """An interpreter for an idle state, as `toolchain.idle` gives for glibc."""
    if state not in toolchain.LOOPS:
        return python()
    wheels = ["--no-deps", "gevent", "greenlet", "zope.event"] if state == "gevent" else [state]

    def build(folder: Path) -> None:
        run(python(), "-m", "venv", "--without-pip", folder)
        site = folder / "lib/python3.11/site-packages"
        if state == "gevent":
            # zope.interface has no wheel for musl, and does without the C module of glibc's wheel.
            toolchain.install_for("linux", "3.11", site, "zope.interface")
        toolchain.install_for(f"{_MACHINE}-unknown-linux-musl", "3.11", site, *wheels)

    return debian.built(f"musl-{state}", toolchain._PINS.read_text(), build) / "bin" / "python"


def _build(prefix: Path) -> None:
    debian.program("make", "make")
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        debian.unpack_sources(["libffi", "openssl", "python3.11"], work)
        (work / "cc").write_text(_COMPILER)
        (work / "cc").chmod(0o755)
        (work / "include").mkdir()
        for kernel_headers in ("linux", "asm-generic", f"{_MACHINE}-linux-gnu/asm"):
            link = work / "include" / Path(kernel_headers).name
            link.symlink_to(f"/usr/include/{kernel_headers}")
        environ = {
            "CC": f"{work}/cc",
            "CPPFLAGS": f"-I{work}/include",
            "LDFLAGS": f"-L{work}/lib -Wl,-rpath,{prefix}/lib",
            "PKG_CONFIG_LIBDIR": f"{work}/lib/pkgconfig",
            "OPT": "-O0 -DNDEBUG -fwrapv",  # it builds in a third of the time
        }

        def install(source: Path, *options: str) -> None:
            run("./configure", *options, cwd=source, env=environ)
            run("make", "-j2", cwd=source, env=environ)
            run("make", "install", cwd=source, env=environ)

        if not (work / "libffi" / "configure").exists():
            debian.program("autoreconf", "autoconf")
            debian.program("automake", "automake")
            debian.program("libtoolize", "libtool")
            run("autoreconf", "--install", cwd=work / "libffi")
        install(work / "libffi", f"--prefix={work}", "--disable-shared", "--with-pic",
                "--disable-docs", "--disable-multi-os-directory")  # fmt: skip
        run("./Configure", f"--prefix={work}", "--libdir=lib", "-O0", "no-shared", "no-asm",
            "no-async", "no-engine", "no-legacy", "no-module", "no-tests",
            cwd=work / "openssl", env=environ)  # fmt: skip
        run("make", "-j2", "install_dev", cwd=work / "openssl", env=environ)
        install(work / "python3.11", f"--prefix={prefix}", f"--with-openssl={work}",
                "--enable-shared", "--without-ensurepip",
                "--disable-test-modules", "--without-static-libpython")  # fmt: skip
    _run_on_alpines_musl(prefix)


def _run_on_alpines_musl(prefix: Path) -> None:
    """Debian 12's musl 1.2.3 cannot load today's wheels. Use a newer one, under Alpine's name."""
    loader = prefix / "lib" / f"ld-musl-{_MACHINE}.so.1"
    with tempfile.TemporaryDirectory() as folder:
        debian.unpack("trixie", ["musl"], Path(folder))
        shutil.copy(next(Path(folder).rglob("libc.so")), loader)
    patchelf = debian.program("patchelf", "patchelf")
    run(patchelf, "--set-interpreter", loader, prefix / "bin" / "python3.11")
