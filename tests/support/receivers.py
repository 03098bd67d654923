"""A real HTTP server and a real SMTP server on loopback, for notifications to arrive at."""

import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from support.broker import free_port


class Webhook:
    """It answers with `status`, and keeps only what it takes. While `open` is clear, it hangs."""

    def __init__(self):
        self.posts, self.tries, self.status = [], 0, 200
        self.open = threading.Event()
        self.open.set()
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["Content-Length"])), hook.status
                hook.tries += 1
                hook.open.wait()
                if status == 200:
                    hook.posts.append(json.loads(body))
                self.send_response(status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # the sender may have gone
        self.address = f"127.0.0.1:{self._server.server_address[1]}"
        self.url = f"json://robot:hunter2@{self.address}/hunter2"

    @property
    def titles(self):
        return [post["title"] for post in self.posts]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()


class Mailbox:
    """It refuses the recipient nobody@example.com."""

    def __init__(self):
        self.mails, self.recipients = [], []
        self._controller = Controller(self, hostname="127.0.0.1", port=free_port())

    def url(self, to="tech@example.com"):
        return f"mailto://127.0.0.1:{self._controller.port}?from=pi@example.com&to={to}"

    async def handle_RCPT(self, _server, _session, envelope, address, _options):
        if address == "nobody@example.com":
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server, _session, envelope):
        self.recipients += envelope.rcpt_tos
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()
