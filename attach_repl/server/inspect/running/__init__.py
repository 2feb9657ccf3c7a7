"""Look at code that is under way on other threads: its stacks and its variables."""
