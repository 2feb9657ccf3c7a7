"""The rows of `scripts/bench`, and the apps that they are measured on."""
