"""Web frameworks, and their template engines."""
