"""Stands in for the internet, in a network namespace of its own: a web server, a UDP echo server and a name server."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseRequestHandler, TCPServer, UDPServer

ADDRESS = "198.51.100.2"
NAME = "www.outside.test"


class Web(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"port {self.server.server_address[1]} of {self.connection.getsockname()[0]}\n".encode())

    def log_message(self, *_):
        pass


class WebServer(ThreadingHTTPServer):
    # The usual one looks up its own name.
    server_bind = TCPServer.server_bind


class Echo(BaseRequestHandler):
    def handle(self):
        datagram, server = self.request
        server.sendto(b"echo " + datagram, self.client_address)


class Names(BaseRequestHandler):
    """Knows one name, which has an A record."""

    def handle(self):
        query, server = self.request
        end = query.index(0, 12)
        is_known = query[12:end].lower() == b"".join(bytes([len(part)]) + part.encode() for part in NAME.split("."))
        has_answer = is_known and query[end + 1 : end + 3] == b"\0\1"
        head = query[:2] + bytes([0x81, 0x80 if is_known else 0x83, 0, 1, 0, has_answer, 0, 0, 0, 0])
        record = bytes([0xC0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]) + socket.inet_aton(ADDRESS)
        server.sendto(head + query[12 : end + 5] + record * has_answer, self.client_address)


if __name__ == "__main__":
    for server in (WebServer(("", 80), Web), UDPServer(("", 7), Echo), UDPServer(("", 53), Names)):
        threading.Thread(target=server.serve_forever).start()
    print("ready", flush=True)
