"""Probes of a web app: send it a request, list its routes and middleware."""
