"""What the client imports too. It depends on nothing else in the package."""
