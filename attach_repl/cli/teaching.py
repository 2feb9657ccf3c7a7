"""The probes, as the skill and the MCP tools list them for a model to read."""

from ..server.shared.catalog import PROBES

PROBE_LIST = "\n".join(f"- `{one.call}` {one.question}" for one in PROBES.values())
