"""Servers, and the libraries that schedule their work."""
