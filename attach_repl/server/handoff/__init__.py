"""Run work on one of the app's own threads: its event loop's, or its main thread."""
