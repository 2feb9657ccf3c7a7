"""The parts of `scripts/soak`, and the apps that they try to harm."""
