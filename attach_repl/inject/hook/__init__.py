"""A way in that needs no ptrace: a signal handler that `enable` puts in the app's environment.

`handler.py` is what runs in the app, `pth.py` the file that carries it, `environment.py` the place
for that file, and `signalling.py` the client's half.
"""
