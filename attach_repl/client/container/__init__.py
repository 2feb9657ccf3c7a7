"""Reach an app in a container: one `exec` runs this same client in there, as a relay.

The relay finds the process, applies the dev rule and attaches, as the client does on the host. It
then passes the protocol's bytes both ways, so every front end sees an ordinary connection.

`access` is the entry point. In the container run `stub`, and then `client.relay`.
"""
