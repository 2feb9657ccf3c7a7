"""What the host has told this client about the container that it runs in. Empty on the host.

Only the relay sets the variables, once, before it looks at any process.
"""

from __future__ import annotations

RELAY_MARK = "attach-repl relay"  # in a relay's command, so that it is not taken for an app

container = ""  # its name
checkouts: list[str] = []  # the mount points whose files are in a checkout on the host
