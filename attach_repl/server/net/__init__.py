"""The socket: accept a client, check that it may ask, and take its requests."""
