"""The one source of call, line and exception events, and how long a recording lasts."""
