"""Probes of what the app holds now: objects, caches, threads and tasks."""
