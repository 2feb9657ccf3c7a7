"""Assemble the detours' listings with GNU as.

After a change to a listing, `python -m lib.assembler`, in scripts/, writes its bytes anew.
"""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from attach_repl.inject import linux
from attach_repl.inject.linux import arch

from . import debian

_PRELUDES = {"x86_64": ".intel_syntax noprefix", "aarch64": ".arch armv8.5-a"}


def _tool(processor: str, name: str) -> str:
    if (os.uname().sysname, os.uname().machine) == ("Linux", processor):
        return debian.program(name, "binutils")
    package = f"binutils-{processor.replace('_', '-')}-linux-gnu"
    return debian.program(f"{processor}-linux-gnu-{name}", package)


def assembled(processor: str) -> str:
    """That processor's listing, with the assembler's bytes in its first column."""
    texts = [
        line.partition("|")[2] for line in arch.stop_class(processor).LISTING.text.splitlines()
    ]
    texts = list(filter(None, texts))
    lines = [f"line{index}: {text.partition(';')[0]}" for index, text in enumerate(texts)]
    with tempfile.TemporaryDirectory() as folder:
        source, compiled, raw = (Path(folder, name) for name in ("s", "o", "bin"))
        source.write_text("\n".join([_PRELUDES[processor], *lines, f"line{len(lines)}:\n"]))
        debian.run(_tool(processor, "as"), "--fatal-warnings", "-o", compiled, source)
        debian.run(_tool(processor, "objcopy"), "-Obinary", "-j.text", compiled, raw)
        symbols = debian.run(_tool(processor, "nm"), compiled).splitlines()
        code = raw.read_bytes()
    at = {name: int(address, 16) for address, _, name in map(str.split, symbols)}
    digits = [
        code[at[f"line{index}"] : at[f"line{index + 1}"]].hex() for index in range(len(lines))
    ]
    width = max(map(len, digits))
    return "\n" + "".join(f"{a:{width}} |{b}\n" for a, b in zip(digits, texts, strict=True))


if __name__ == "__main__":
    for name in linux.PROCESSORS:
        path = Path(arch.__file__).with_name(f"{name}_listing.py")
        old = arch.stop_class(name).LISTING.text
        path.write_text(path.read_text().replace(old, assembled(name)))
