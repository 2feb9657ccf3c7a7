"""Probes of the code that runs: where it is, and swapping it."""
