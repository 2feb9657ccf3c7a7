"""Show the spinner while an attach waits. Its module loads only on a terminal."""

from __future__ import annotations

import os

from ...client.call import Client


def show_attaching(client: Client) -> None:
    def show(begins: bool) -> None:
        if os.isatty(2) and os.environ.get("TERM") != "dumb":
            from . import spinner

            spinner.show(client.target, begins)

    client.on_attaching = show
