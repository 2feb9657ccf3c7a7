"""What `init` writes and prints. It is all ASCII, and a test runs every example in it."""

from .. import teaching

FRONT_MATTER = """\
---
name: attach-repl
description: >-
  Evaluate Python inside the project's running dev server or worker, with no restart. Use it when
  a question is about runtime state or behaviour: why a view is slow or fails, which SQL it makes
  (N+1), what a setting, cache or object holds now, which code is really loaded, or what a thread
  or task is stuck on. Prefer it to guessing from source or adding print statements.
---
"""

SKILL = f"""\
# Ask the running app

Source says what could happen; the process knows what did. When the app is
running and the question is about its state or behaviour, ask it first. Read
source for design, and to make the fix.

```sh
attach-repl ls                          # which processes there are
attach-repl . 'probe.routes()'          # . is the app that runs from this folder
attach-repl . 'probe.request("/")'      # status, body, queries, the real exception
attach-repl . 'help(probe.sql)'
```

The target is `.`, `:PORT` or a PID. The app's own names (models, settings, `app`,
module globals) need no import, and `await` works. You get what the code prints,
then `=> ` and the last expression.

## Work in small steps

Ask one thing at a time, in a named session, which keeps variables until the app
reloads. Output is capped, so count and slice in the app. Give longer code on stdin.

```sh
attach-repl . --session debug 'reply = probe.request("/")'
attach-repl . --session debug --json 'reply.status'
attach-repl . --session debug - <<'PY'
with probe.sql() as queries:
    probe.request("/")
queries
PY
```

## Probes

{teaching.PROBE_LIST}

## Take care with code that writes

The code runs in the real process, on its real database, and is logged. Read freely.
Ask the user before you save, delete, send, or make a request other than GET.
`probe.reload` lasts only as long as the process, so put each fix in its file.
A refusal (exit 3) means that this is not a dev process of yours: tell the user, and
do not work around it. After exit 5 or 124 the code may have run, so look before
you send it again.

```sh
attach-repl doctor .    # after exit 4: the cause and the fix
attach-repl log .       # what has been evaluated
attach-repl detach .    # end all sessions; remove watches and reloaded bodies
```
"""

AGENTS = f"""\
## Ask the running app

When the dev server is running and a question is about its state or behaviour
(a slow or failing view, SQL, a setting, a cache, which code is loaded), ask it
with `attach-repl` instead of guessing from source or adding prints:

```sh
attach-repl . --session debug 'probe.request("/")'
```

`.` is the app that runs from this folder, and its names need no import. Ask
small questions in a named session, which keeps variables. The code runs on the
app's real data: ask the user before you run any that writes. There is more in
`.agents/skills/attach-repl/SKILL.md` and `attach-repl --help`.

{teaching.PROBE_LIST}
"""

OTHER_AGENTS = """
For Cursor, add this to "mcpServers" in .cursor/mcp.json:

  "attach-repl": {{
    "command": {program},
    "args": [{words}, "${{workspaceFolder}}"]
  }}

For Codex, add this to .codex/config.toml:

  [mcp_servers.attach-repl]
  command = {program}
  args = [{words}]
"""
