"""Real database servers on loopback."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from lib import debian, toolchain
from lib.targets import Target, free_port
from support import need

OWNER = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


@contextlib.contextmanager
def _data_folder():
    with tempfile.TemporaryDirectory(prefix="ar") as data:
        os.chown(data, OWNER.get("user", -1), -1)  # the servers refuse to run as root
        yield data


@contextlib.contextmanager
def postgres(*options):
    """The folder of its programs, and the server, whose user is `dev`."""
    programs, port = Path(need(toolchain.program, "initdb")).resolve().parent, free_port()
    with _data_folder() as data:
        initdb = [programs / "initdb", "--no-sync", "--no-locale", "-EUTF8", "-Udev", data]
        subprocess.run(initdb, check=True, capture_output=True, cwd="/", **OWNER)
        command = [programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", port, "-k", "", "-F"]
        with Target([*command, *options], Path("/"), port=port, **OWNER) as server:
            server.wait_for_log("ready to accept connections")
            yield programs, server
            server.process.send_signal(signal.SIGINT)  # SIGKILL would leave its shared memory
            server.process.wait(30)


@contextlib.contextmanager
def mariadb(statements):
    """A server with no accounts, which has run those statements."""
    program, port = need(debian.program, "mariadbd", "mariadb-server-core"), free_port()
    with _data_folder() as data:
        Path(data, "init.sql").write_text(statements.replace("; ", ";\n") + ";\n")
        command = [program, "--no-defaults", f"--datadir={data}", f"--socket={data}/socket"]
        command += ["--bind-address=127.0.0.1", f"--port={port}", "--skip-grant-tables"]
        command += ["--skip-innodb", "--default-storage-engine=MyISAM"]
        with Target([*command, f"--init-file={data}/init.sql"], data, port=port, **OWNER) as server:
            server.wait_for_log("ready for connections")
            yield server
