"""Probes that record what the app does: calls, queries and exceptions."""
