from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import sync_playwright

from agent.config.display import Http
from agent.web.server import HttpServer
from support.broker import free_port, program

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """A tab that fails its test on a dialog, a script error or a breach of the security policy."""
    with browser.new_context(viewport={"width": 1100, "height": 800}) as context:
        page = context.new_page()
        complaints, page.requests = [], []
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda request: page.requests.append(request.url))
        yield page
    assert [each for each in complaints if "Failed to load resource" not in str(each)] == []


@pytest.fixture
def serve():
    """Serve a desk until the test ends. The server has its `port` and its `url`."""
    with ExitStack() as stack:

        def start(queries, port=None, hosts=()):
            port = port or free_port()
            server = HttpServer(Http(listen=f"127.0.0.1:{port}", hosts=list(hosts)), queries)
            server.port, server.url = port, f"http://127.0.0.1:{port}/"
            return stack.enter_context(closing(server))

        yield start
