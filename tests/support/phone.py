"""What a phone does with a notification's link."""

import http.client
import json
from urllib.parse import urlencode, urlsplit

FREEZERS = {"freezer*": {"units": {"t": "°C"}, "limits": {"t": {"max": 5}}}}
DIRECT = {"no_proxy": "127.0.0.1"}
PUBLIC = "plant.example.com"


def fetch(server, path, form=None, host=PUBLIC):
    """The status and the text, as through a proxy that has the public name."""
    link = http.client.HTTPConnection(urlsplit(server.url).netloc)
    link.request("POST" if form else "GET", path, form and urlencode(form), {"Host": host})
    with link.getresponse() as reply:
        return reply.status, reply.read().decode()


def notes(daemon):
    entries = json.loads(daemon.output("history", "--json"))
    return {e["device"]: [(note["by"], note["text"]) for note in e["notes"]] for e in entries}
