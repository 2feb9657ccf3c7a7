"""Real containers for the tests and the benchmark: an engine of their own, and a bare image.

The engine is Podman with a private store, so the machine's own containers are never seen. The
`docker` client talks to that engine's service. Ports are published through slirp4netns, on
loopback, which needs no firewall rule.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import io
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from . import debian, toolchain
from .targets import NEEDS_OPT_IN, Target, fetch, free_port, plain_environ, wait_for

PYTHON = "/opt/venv/bin/python"  # in the image, and not on its PATH
ROOTLESS_UID = 65534
_TRACEABLE = Path(__file__).with_name("traceable")
_OPT_IN = "/opt/traceable/sitecustomize.py"
_PROGRAMS = {
    "podman": "podman",
    "runc": "runc",
    "conmon": "conmon",
    "catatonit": "catatonit",
    "slirp4netns": "slirp4netns",
    "newuidmap": "uidmap",
}
_DOCKERS_CAPABILITIES = [
    *("AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD"),
    *("NET_BIND_SERVICE", "NET_RAW", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT"),
]
_LEFT_OUT = re.compile(
    r"/(test|idlelib|tkinter|ensurepip|pydoc_data|lib2to3|config-3[^/]*|admin|gis|_tkinter[^/]*)$"
    r"|/locale/(?!en$|__)[^/]+$|/lib/python[^/]+/site-packages$"
)
# A rootless engine needs a range of ids, and the tun device at the mode that udev gives it. Both
# are set up in a mount namespace of the engine's own, which its later commands join.
_PREPARE_ROOTLESS = """
set -e
mount --bind "$1" /etc/subuid
mount --bind "$1" /etc/subgid
mount -t tmpfs tmpfs /dev/net
mknod -m 666 /dev/net/tun c 10 200
exec setpriv --reuid "$2" --regid "$2" --clear-groups podman ps
"""


@functools.cache
def install() -> None:
    """Podman and what it needs, from PATH or from Debian."""
    for name, package in _PROGRAMS.items():
        debian.program(name, package)


@functools.cache
def seccomp_profile() -> Path:
    """Docker's default profile, from Debian's package of Docker's source."""

    def download(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as files:
            debian.unpack(debian.STABLE, ["golang-github-docker-docker-dev"], Path(files))
            shutil.copy(next(Path(files).glob("**/profiles/seccomp/default.json")), folder)

    return debian.built("seccomp", debian.STABLE, download) / "default.json"


@functools.cache
def image(version: str = toolchain.MAIN) -> Path:
    """The archive of an image that has CPython and Django, and no shell, pip or psutil."""
    environment = toolchain.apps(version).parent
    recipe = (environment / "recipe").read_text() + inspect.getsource(_pack_image) + repr(_LEFT_OUT)

    def pack(folder: Path) -> None:
        _pack_image(folder / "image.tar", toolchain.python(version), environment)

    return debian.built(f"image-{version}", recipe, pack) / "image.tar"


def _pack_image(path: Path, python: Path, environment: Path) -> None:
    ask = "import os; print(os.path.dirname(os.__file__))"
    library = Path(subprocess.check_output([python, "-I", "-c", ask], text=True).strip())
    binaries = [python, *(one for one in library.glob("lib-dynload/*.so") if "_tk" not in one.name)]
    linked = subprocess.check_output(["ldd", *binaries], text=True)
    shared = {os.path.normpath(name) for name in re.findall(r"(/\S+) \(0x", linked)}
    packages = next(environment.glob("lib/*/site-packages"))

    with tarfile.open(path, "w", dereference=True) as archive:

        def add_entry(name: str, content: str = "", **attributes: object) -> None:
            entry = tarfile.TarInfo(name.lstrip("/"))
            entry.size = len(content)
            for attribute, value in attributes.items():
                setattr(entry, attribute, value)
            archive.addfile(entry, io.BytesIO(content.encode()))

        def wanted(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            is_djangos_own = entry.name.endswith("django/test")
            return None if _LEFT_OUT.search(entry.name) and not is_djangos_own else entry

        for source in [python, library, *sorted(shared)]:
            archive.add(source, filter=wanted)
        archive.add(shutil.which("true") or "", "usr/bin/true")  # for the benchmark's bare exec
        for name in ("django", "asgiref", "sqlparse"):
            inside = f"opt/venv/{packages.relative_to(environment)}/{name}"
            archive.add(packages / name, inside, filter=wanted)
        add_entry(PYTHON, type=tarfile.SYMTYPE, linkname=str(python))
        add_entry("/opt/venv/pyvenv.cfg", f"home = {python.parent}\n")
        add_entry("/tmp", type=tarfile.DIRTYPE, mode=0o1777)


def prepare() -> None:
    install()
    seccomp_profile()
    toolchain.program("docker")
    for version in (toolchain.MAIN, "3.11"):
        image(version)


class Engine:
    """Podman with a store in `folder`: root's own, or that of a user who is not root."""

    def __init__(self, folder: Path, rootless: bool) -> None:
        install()
        self.folder = folder
        self.uid = ROOTLESS_UID if rootless else 0
        self.as_owner = {"user": self.uid, "group": self.uid, "extra_groups": []}
        self.environ = {
            **plain_environ(),
            "ATTACH_REPL_ENGINE": "podman",
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
        }
        self._images: set[str] = set()
        self._configure()
        if rootless:
            (folder / "ids").write_text(f"{self.uid}:3000000:65536\n")
            os.chown(folder, self.uid, self.uid)
            script = ["sh", "-c", _PREPARE_ROOTLESS, "sh", str(folder / "ids"), str(self.uid)]
            self._check(["unshare", "--mount", *script])

    def _configure(self) -> None:
        (self.folder / "containers.conf").write_text(
            f"""
            [containers]
            default_capabilities = {json.dumps(_DOCKERS_CAPABILITIES)}
            default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
            seccomp_profile = "{seccomp_profile()}"
            [engine]
            runtime = "runc"
            cgroup_manager = "cgroupfs"
            events_logger = "none"
            exit_command_delay = 3
            lock_type = "file"
            tmp_dir = "{self.folder}/tmp"
            [network]
            network_config_dir = "{self.folder}/networks"
            """
        )
        (self.folder / "storage.conf").write_text(
            f"""
            [storage]
            driver = "vfs"
            graphroot = "{self.folder}/store"
            rootless_storage_path = "{self.folder}/store"
            runroot = "{self.folder}/run"
            """
        )

    def _check(self, command: list[str], **options: object) -> str:
        done = subprocess.run(
            command, env=self.environ, cwd="/", capture_output=True, text=True, **options
        )
        assert done.returncode == 0, f"{command} failed:\n{done.stderr}"
        return done.stdout + done.stderr if "logs" in command else done.stdout

    def __call__(self, *words: object) -> str:
        """Run a command of Podman's, and give its output."""
        return self._check(["podman", *map(str, words)], timeout=120, **self.as_owner)

    @contextlib.contextmanager
    def container(
        self,
        name: str,
        options: list[object],
        arguments: list[object],
        version: str,
        python: object = PYTHON,
    ) -> Iterator[None]:
        """A container that runs Python, by default the image's own, with these arguments."""
        if version not in self._images:
            self("import", "--quiet", image(version), f"bare:{version}")
            self._images.add(version)
        network = "slirp4netns" if "--publish" in options else "none"
        settings = ["--name", name, "--env", "PYTHONUNBUFFERED=1", *options]
        if "--network" not in options:
            settings += ["--network", network]
        if NEEDS_OPT_IN:
            traceable = shutil.copytree(_TRACEABLE, self.folder / "traceable", dirs_exist_ok=True)
            settings += ["--mount", f"type=bind,src={traceable}/sitecustomize.py,dst={_OPT_IN}"]
            settings += ["--env", f"PYTHONPATH={os.path.dirname(_OPT_IN)}"]
        try:
            self(
                "run", "--detach", "--pull=never", *settings, f"bare:{version}", python, *arguments
            )
            yield
        finally:
            self("rm", "--force", "--ignore", "--time", "0", name)

    @contextlib.contextmanager
    def service(self) -> Iterator[dict[str, str]]:
        """Serve Docker's API. Gives the variables that lead the `docker` client here."""
        socket = self.folder / "api.sock"
        command = ["podman", "system", "service", "--time", "0", f"unix://{socket}"]
        client = Path(toolchain.program("docker")).parent
        with Target(command, self.folder, self.environ, **self.as_owner):
            wait_for(socket.exists, "Podman's service")
            yield {
                "ATTACH_REPL_ENGINE": "docker",
                "DOCKER_HOST": f"unix://{socket}",
                "PATH": f"{self.environ['PATH']}{os.pathsep}{client}",
            }

    def stop(self) -> None:
        self("rm", "--all", "--force", "--time", "0")
        for file in self.folder.glob("**/tmp/pause.pid"):  # it holds a rootless engine's namespaces
            os.kill(int(file.read_text()), signal.SIGKILL)
        # After an exec through the service, a monitor stays for `exit_command_delay`, and then
        # writes in our folder.
        wait_for(lambda: not self._has_monitors(), "Podman's monitors to end", 60)

    def _has_monitors(self) -> bool:
        for file in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if os.fsencode(f"{self.folder}/store") in file.read_bytes():
                    return True
        return False


@contextlib.contextmanager
def engine(rootless: bool = False) -> Iterator[Engine]:
    """A new engine, which is removed afterwards with all that it holds. Needs root."""
    folder = Path(tempfile.mkdtemp(prefix="ar")).resolve()
    try:
        started = Engine(folder, rootless)
        try:
            yield started
        finally:
            started.stop()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def django(engine: Engine, name: str) -> Iterator[tuple[Path, int]]:
    """A read-only container that runs Django's server from a mounted folder, as compose would.

    Gives that folder and the published port. The server's log must stay free of tracebacks.
    """
    with tempfile.TemporaryDirectory(prefix="ar") as scratch:
        Path(scratch).chmod(0o755)
        project = shutil.copytree(
            toolchain.ROOT / "tests/apps/django", Path(scratch).resolve() / "shop"
        )
        with open(project / "mysite/settings.py", "a") as settings:
            settings.write('DATABASES["default"]["NAME"] = "/data/db.sqlite3"\n')
        for path in [project, *project.rglob("*")]:
            os.chown(path, engine.uid, engine.uid)
        port = free_port()
        options = ["--volume", f"{project}:/srv/code", "--workdir", "/srv/code"]
        options += ["--publish", f"127.0.0.1:{port}:8000", "--tmpfs", "/data"]
        options += ["--read-only", "--read-only-tmpfs=false"]
        options += ["--label", "com.docker.compose.service=web"]
        options += ["--label", f"com.docker.compose.project.working_dir={project}"]
        command = ["manage.py", "runserver", "0.0.0.0:8000"]
        with engine.container(name, options, command, toolchain.MAIN):
            wait_for(lambda: fetch(port, "/ready")[0] == 200, lambda: engine("logs", name), 90)
            yield project, port
            assert "Traceback" not in engine("logs", name)
