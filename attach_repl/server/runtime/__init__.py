"""Our threads, stopping them, and the one owner of all that we change in the app."""
