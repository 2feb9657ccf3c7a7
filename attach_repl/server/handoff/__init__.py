"""Run work where the app runs its own: on its event loop, its hub or its main thread."""
