"""Runs each line of its input, and answers HTTP on loopback."""

import asyncio  # noqa: F401
import http.server
import sys
import threading
import time

import work


class Upstream(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.1)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


server = http.server.HTTPServer(("127.0.0.1", 0), Upstream)
work.port = server.server_port
threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready")
for line in sys.stdin:
    exec(line)
