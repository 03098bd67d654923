from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from agent.config.display import Http
from agent.web.gateway import gateway_routes
from agent.web.http_server import HttpServer
from support.broker import free_port, program

PHONE = {"width": 360, "height": 700}
expect.set_options(timeout=15_000)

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
        context.set_default_timeout(15_000)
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
    """Serve a Plant's pages until the test ends. The server has its `port` and its `url`."""
    with ExitStack() as stack:

        def start(queries, port=None, hosts=()):
            port = port or free_port()
            settings = Http(listen=f"127.0.0.1:{port}", hosts=list(hosts))
            server = HttpServer(settings, gateway_routes(queries))
            server.port, server.url = port, f"http://127.0.0.1:{port}/"
            return stack.enter_context(closing(server))

        yield start


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def box(page, selector):
    """Where a shape is on the page, without the width of its stroke."""
    return page.locator(selector).evaluate("shape => shape.getBoundingClientRect().toJSON()")


def broken_numbers(page):
    """The numbers on the page that are split over two lines."""
    return page.evaluate("""() => {
        const found = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
        while (texts.nextNode()) {
            for (const number of texts.currentNode.data.matchAll(/(?<!\\S)-?\\d[\\d.,:]*/g)) {
                const range = new Range();
                range.setStart(texts.currentNode, number.index);
                range.setEnd(texts.currentNode, number.index + number[0].length);
                const tops = [...range.getClientRects()].map((part) => Math.round(part.top));
                if (new Set(tops).size > 1) found.push(number[0]);
            }
        }
        return found;
    }""")
