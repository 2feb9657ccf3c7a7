"""Probes of memory: what grows, where it is allocated, and who holds it."""
