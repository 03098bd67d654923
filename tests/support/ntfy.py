"""A real ntfy server on loopback, with logins."""

import base64
import json
import os
import subprocess
from urllib.error import URLError
from urllib.request import ProxyHandler, Request, build_opener

from support.broker import free_port, wait_for

LOGIN = "gateway:hunter2"
# The bcrypt hash of that password.
HASH = "$2a$10$WYpOLNMbGCOVoA5AR2NGreCkcciXDvkiPAWpD0ICp.MsxWhskFqIu"


class Ntfy:
    """Only LOGIN may use the topics, but anyone may write to `plant-answers`."""

    def __init__(self, folder):
        self.address = f"127.0.0.1:{free_port()}"
        self.url = f"ntfy://{LOGIN}@{self.address}/plant"
        self._opener = build_opener(ProxyHandler({}))
        self._settings = {
            "NTFY_LISTEN_HTTP": self.address,
            "NTFY_AUTH_FILE": str(folder / "ntfy-users.db"),
            "NTFY_AUTH_DEFAULT_ACCESS": "deny-all",
            "NTFY_AUTH_USERS": f"gateway:{HASH}:user",
            "NTFY_AUTH_ACCESS": "gateway:plant*:rw,everyone:plant-answers:write",
        }

    def messages(self):
        request = Request(f"http://{self.address}/plant/json?poll=1&since=all")
        request.add_header("Authorization", f"Basic {base64.b64encode(LOGIN.encode()).decode()}")
        with self._opener.open(request) as reply:
            return [json.loads(line) for line in reply]

    def tap(self, button):
        """What a phone does with an `http` action."""
        request = Request(button["url"], button["body"].encode(), button.get("headers", {}))
        self._opener.open(request).close()

    def _is_up(self):
        try:
            self._opener.open(f"http://{self.address}/v1/health").close()
        except URLError:
            return False
        return True

    def __enter__(self):
        command, quiet = ["ntfy", "serve", "--config", os.devnull], subprocess.DEVNULL
        self._process = subprocess.Popen(command, env=os.environ | self._settings, stderr=quiet)
        wait_for(self._is_up)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()
