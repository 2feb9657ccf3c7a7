"""A server that nobody has heard of, and an app that no global holds whole."""

import io
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import on_wsgi


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        def start_response(status, headers):
            self.send_response(int(status[:3]))
            self.end_headers()

        length = self.headers.get("content-length", "0")
        environ = {"HTTP_" + k.upper().replace("-", "_"): v for k, v in self.headers.items()}
        path, _, query = self.path.partition("?")
        environ |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        environ |= {"wsgi.input": io.BytesIO(self.rfile.read(int(length)))}
        environ |= {"wsgi.url_scheme": "http", "wsgi.errors": sys.stderr, "CONTENT_LENGTH": length}
        body = self.server.served(environ, start_response)
        self.wfile.writelines(body)
        getattr(body, "close", int)()

    do_POST = do_GET


del on_wsgi.application
server = ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
server.served = on_wsgi.Guard(on_wsgi.app)
server.serve_forever()
