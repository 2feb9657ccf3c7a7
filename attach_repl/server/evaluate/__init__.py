"""Run one piece of code: its session, its names, its output and its reply."""
