"""A mail server and a web server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from tests.support.servers import free_port


class Mailbox:
    def __init__(self):
        self.port, self.mails, self.recipients, self.answer = free_port(), [], [], "250 OK"
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port, server_hostname="localhost")
        extra = {"disable_tls": True, "disable_ssl": True, "from_email": "weave@example.com", "retry_limit": 0}
        self.connection = json.dumps({"conn_type": "smtp", "host": "127.0.0.1", "port": self.port, "extra": extra})

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address.startswith("gone@"):
            return "550 hunter2"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.answer.startswith("250"):
            self.recipients += envelope.rcpt_tos
            self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return self.answer

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *error):
        self._controller.stop()


class Web:
    """A path that begins /hang never answers. `tries` has every request, and `accepted` the bodies that got 200."""

    def __init__(self):
        self.tries, self._accepted, self.status, self.answer = [], [], {}, {"ok": True}
        self._closing = threading.Event()
        web = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                web.tries.append((self.path, self.headers))
                if self.path.startswith("/hang"):
                    web._closing.wait()
                    return
                status = web.status.get(self.path, 200)
                if status == 200:
                    web._accepted.append((self.path, body))
                answer = json.dumps(web.answer if status == 200 else {"echo": self.path}).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(answer)))
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, *words):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def accepted(self, path):
        return [body for its, body in self._accepted if its == path]

    def connection(self, path, **fields):
        return json.dumps({"conn_type": "generic", "host": self.url + path, **fields})

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
