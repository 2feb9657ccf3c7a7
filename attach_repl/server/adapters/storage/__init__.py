"""ORMs, database drivers and cache clients."""
