"""An emulated arm64 Debian machine: for the wake-up on arm64, and for tests that need Yama.

`run(script)` boots it, runs a shell script as root, and powers it off. It has no network but its
own loopback, and forgets every change. In it:

    python3.11, python3.14          with psutil, gevent, trio and uvloop
    attach-repl, attach-repl-3.14   this checkout's command, on those two
    as_dev COMMAND...               runs a command as `dev`, a normal user who may use sudo
    /job                            the script's folder, with the caller's files
    /job/packages/3.11, .../3.14    the caller's packages, for PYTHONPATH or to copy into a venv
    /job/checkout                   attach_repl/ and lib/ (scripts/lib), for PYTHONPATH
    /proc/sys/kernel/yama/ptrace_scope    0 at the start
"""

from __future__ import annotations

import functools
import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from . import debian, toolchain
from .toolchain import Missing

VERSIONS = ("3.11", "3.14")
PLAIN_CPU = "cortex-a72"
MODERN_CPU = "max,sve256=on,pauth=off"  # with SVE. Pointer authentication is too slow to emulate.
_PLATFORM = "aarch64-manylinux_2_36"
_DEBIAN_PACKAGES = (
    "base-files busybox-static dash libc-bin libpam-modules linux-image-cloud-arm64 python3 sudo "
    "libstdc++6 util-linux"
)
_PYTHON_PACKAGES = ("psutil", *toolchain.LOOPS)
_LIBRARIES = {"3.11": "usr/lib/python3.11", "3.14": "opt/3.14/lib/python3.14"}
_SITES = {
    "3.11": "usr/local/lib/python3.11/dist-packages",
    "3.14": "opt/3.14/lib/python3.14/site-packages",
}
_DISK_DRIVERS = ("virtio", "virtio_ring", "virtio_mmio", "virtio_blk")
_END = "the script ended with status "

# The kernel's first program. It loads each driver twice, since their order differs among kernels.
_MOUNT_THE_DISK = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
for driver in {" ".join(_DISK_DRIVERS * 2)}; do insmod /$driver.ko 2>/dev/null; done
mount -t ext4 /dev/vda /disk
mount -t ext4 /dev/vdb /disk/job
exec switch_root /disk /bin/sh /init
"""
_RUN_THE_SCRIPT = f"""
export PATH=/usr/sbin:/usr/bin:/sbin:/bin:/busybox HOME=/root LANG=C.UTF-8
/bin/busybox mkdir /busybox
/bin/busybox --install -s /busybox
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t devtmpfs dev /dev
mkdir /dev/pts /dev/shm
mount -t devpts pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
hostname guest
ip link set lo up
cd /job
install -m 666 /dev/null /output
tail -f /output &
sh /job/script </dev/null >>/output 2>&1
echo "{_END}$?" >>/output
wait
"""
_COMMAND = """#!/usr/bin/python{version}
import sys
sys.path[0] = "/job/checkout"
from attach_repl.cli import main
sys.exit(main())
"""
_FILES = {
    "init": _RUN_THE_SCRIPT,
    "etc/hosts": "127.0.0.1 localhost guest\n",
    "etc/passwd": "root:x:0:0::/root:/bin/sh\ndev:x:1000:1000::/home/dev:/bin/sh\n",
    "etc/group": "root:x:0:\ndev:x:1000:\n",
    "etc/sudoers": "root ALL=(ALL:ALL) ALL\ndev ALL=(ALL:ALL) NOPASSWD: ALL\n",
    "etc/pam.d/sudo": "".join(
        f"{step} required pam_permit.so\n" for step in ("auth", "account", "session")
    ),
    "usr/bin/attach-repl": _COMMAND.format(version="3.11"),
    "usr/bin/attach-repl-3.14": _COMMAND.format(version="3.14"),
    "usr/bin/as_dev": (
        '#!/bin/sh\nHOME=/home/dev exec setpriv --reuid=dev --regid=dev --clear-groups "$@"\n'
    ),
}


class Result(NamedTuple):
    status: int
    output: str  # both streams


def run(
    script: str,
    files: Mapping[str, Path | str] | None = None,
    packages: Sequence[str] = (),
    seconds: float = 900,
    cpu: str = PLAIN_CPU,
    steady_clock: bool = False,
) -> Result:
    """Run the shell script in a new guest.

    `files` maps a name in /job to a file or folder to copy there, or to a file's text. `packages`
    are names on PyPI, which must be pure Python or have wheels for arm64. With `steady_clock`, its
    time passes by the instructions that it runs, so it is equally fast however loaded the host is.
    """
    machine = image()
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "job")
        checkout = {
            "checkout/attach_repl": toolchain.ROOT / "attach_repl",
            "checkout/lib": toolchain.ROOT / "scripts" / "lib",
        }
        _lay_out(job, {**checkout, **(files or {}), "script": script})
        for version in VERSIONS:
            _compile(version, job / "checkout", "/job/checkout")
        if packages:
            shutil.copytree(fetch(*packages), job / "packages")
        debian.run("chmod", "-R", "a+rX", job)
        _make_disk(job, Path(scratch, "job.img"))
        clock = ["-icount", "shift=0"] if steady_clock else []  # a nanosecond an instruction
        return _boot(machine, Path(scratch, "job.img"), seconds, ["-cpu", cpu, *clock])


def _boot(machine: Path, job_disk: Path, seconds: float, options: list[str]) -> Result:
    command = [
        "timeout", str(seconds), _emulator(), "-machine", "virt", *options, "-m", "1024",
        "-nic", "none", "-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot",
        "-kernel", f"{machine}/kernel", "-initrd", f"{machine}/initrd",
        "-append", "console=ttyAMA0 quiet loglevel=0 panic=-1 mitigations=off cryptomgr.notests",
    ]  # fmt: skip
    for name, disk in (("job", job_disk), ("root", machine / "root.img")):  # the last is vda
        command += ["-drive", f"if=none,id={name},format=raw,snapshot=on,file={disk}"]
        command += ["-device", f"virtio-blk-device,drive={name}"]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    output = ""
    with subprocess.Popen(command, text=True, errors="replace", **streams) as emulator:
        try:
            for line in emulator.stdout:
                text, ended, status = line.partition(_END)
                output += text
                if ended:
                    return Result(int(status), output)
        finally:
            emulator.terminate()
    raise TimeoutError(f"the guest died, or its script did not end in {seconds} s:\n{output}")


def _emulator() -> str:
    return debian.program("qemu-system-aarch64", "qemu-system-arm")


@functools.cache
def image() -> Path:
    """The folder with the guest's kernel and disk."""
    if os.geteuid() != 0:
        raise Missing("the arm64 guest needs root, to give its files their owners")
    _emulator()
    recipe = (_DEBIAN_PACKAGES, _PYTHON_PACKAGES, _MOUNT_THE_DISK, _FILES)
    return debian.built("arm64-guest", repr(recipe) + toolchain._PINS.read_text(), _build)


@functools.cache
def fetch(*packages: str) -> Path:
    """Those packages for the guest, in a folder for each version of Python."""

    def build(folder: Path) -> None:
        for version in VERSIONS:
            toolchain.install_for(_PLATFORM, version, folder / version, *packages)
            _compile(version, folder / version, f"/job/packages/{version}")

    name = hashlib.sha256(repr(packages).encode()).hexdigest()[:8]
    return debian.built(f"guest-packages-{name}", toolchain._PINS.read_text(), build)


def _build(machine: Path) -> None:
    root = machine / "root"
    debian.run(debian.program("mmdebstrap", "mmdebstrap"), "--variant=extract", "--arch=arm64",
               f"--include={_DEBIAN_PACKAGES}", debian.STABLE, root, debian.mirror())  # fmt: skip
    next(root.glob("boot/vmlinuz-*")).rename(machine / "kernel")
    _make_initrd(root, machine / "initrd")
    for unused in ("lib/modules", "usr/share/doc", "usr/share/locale", "usr/share/man"):
        shutil.rmtree(root / unused)

    if not shutil.which("micromamba"):
        raise Missing("the arm64 guest needs micromamba, which fetches its Python 3.14")
    debian.run("micromamba", "create", "-qy", "-p", root / "opt/3.14", "--platform=linux-aarch64",
               "--no-pyc", "--always-copy", "--override-channels", "-c", "conda-forge",
               "python=3.14")  # fmt: skip
    (root / "usr/bin/python3.14").symlink_to("/opt/3.14/bin/python3.14")
    for version in VERSIONS:
        toolchain.install_for(_PLATFORM, version, root / _SITES[version], *_PYTHON_PACKAGES)
        for folder in (_LIBRARIES[version], _SITES[version]):
            _compile(version, root / folder, f"/{folder}")

    _lay_out(root, _FILES)
    (root / "etc/sudoers").chmod(0o440)
    (root / "job").mkdir()
    (root / "home/dev").mkdir(parents=True)
    os.chown(root / "home/dev", 1000, 1000)
    _make_disk(root, machine / "root.img")
    shutil.rmtree(root)


def _make_initrd(root: Path, initrd: Path) -> None:
    files: dict[str, Path | str] = {"init": _MOUNT_THE_DISK, "bin/busybox": root / "bin/busybox"}
    for driver in _DISK_DRIVERS:
        files[f"{driver}.ko"] = next((root / "lib/modules").rglob(f"{driver}.ko"))
    with tempfile.TemporaryDirectory() as folder:
        _lay_out(Path(folder), files)
        for mount_point in ("dev", "disk"):
            Path(folder, mount_point).mkdir()
        cpio = debian.program("cpio", "cpio")
        debian.run("sh", "-c", 'find . | "$0" -o -H newc >"$1"', cpio, initrd, cwd=Path(folder))


def _lay_out(folder: Path, files: Mapping[str, Path | str]) -> None:
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            path.write_text(content)
            path.chmod(0o755 if content.startswith("#!") else 0o644)
        elif content.is_dir():
            shutil.copytree(content, path, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(content, path)


def _compile(version: str, folder: Path, path_in_guest: str) -> None:
    """Bytecode is the same on every processor, and the emulator would take minutes to make it."""
    command = [toolchain.python(version), "-m", "compileall", "-qq", "-s", folder]
    command += ["-p", path_in_guest, "-x", "/(tests?|idlelib|tkinter|lib2to3|pip)/", folder]
    subprocess.run(command, umask=0o022)  # a library may ship files that are not meant to compile


def _make_disk(folder: Path, disk: Path) -> None:
    mkfs = debian.program("mkfs.ext4", "e2fsprogs")
    debian.run(mkfs, "-q", "-O", "^has_journal", "-d", folder, disk, "2G")
