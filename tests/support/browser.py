"""Fixtures that serve the pages and open them in Chromium, and checks of their layout."""

from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from agent.config.display import Http
from agent.web.gateway import gateway_routes
from agent.web.http_server import HttpServer
from support.broker import free_port, program

DESKTOP = {"width": 1100, "height": 800}
PHONE = {"width": 360, "height": 700}
expect.set_options(timeout=15_000)

# Features of Chromium to turn off. Those in the first row would use the network, and the others
# double the cost of each page that is loaded.
NEEDLESS = [
    *("MediaRouter", "OptimizationHints", "Translate", "HttpsUpgrades"),
    *("RenderDocument", "BackForwardCache", "PaintHolding", "SpareRendererForSitePerProcess"),
    *("InitialWebUI", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup"),
]
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-site-isolation-trials",
    "--disable-software-rasterizer",
    f"--disable-features={','.join(NEEDLESS)}",
]


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)
        yield chromium
        chromium.close()


def _new_tab(browser):
    page = browser.new_page(viewport=DESKTOP)
    page.set_default_timeout(15_000)
    page.complaints, page.requests = [], []
    page.on("dialog", lambda dialog: (page.complaints.append(dialog.message), dialog.dismiss()))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    page.on("console", lambda message: page.complaints.append(message.text))
    page.on("request", lambda request: page.requests.append(request.url))
    return page


def _assert_no_complaint(page):
    """A dialog, a script error or a breach of the security policy fails the test."""
    assert [each for each in page.complaints if "Failed to load resource" not in each] == []


@pytest.fixture(scope="session")
def shared_tab(browser):
    """One tab for all tests, because opening a tab costs more than most tests do."""
    return _new_tab(browser)


@pytest.fixture
def page(shared_tab):
    page = shared_tab
    page.complaints, page.requests = [], []
    yield page
    page.goto("about:blank")
    page.set_viewport_size(DESKTOP)
    page.emulate_media(media="null")
    _assert_no_complaint(page)


@pytest.fixture(scope="session")
def paused_tab(browser):
    page = _new_tab(browser)
    page.clock.install(time=0)
    page.clock.pause_at(3600)
    return page


@pytest.fixture
def paused(paused_tab):
    """A tab whose timers fire only when its `clock` is moved on."""
    paused_tab.complaints = []
    yield paused_tab
    paused_tab.goto("about:blank")
    _assert_no_complaint(paused_tab)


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
