import http.client
import json
import shutil
import threading
import time
from urllib.parse import urlencode

import numpy as np
import pytest

from elsewise.viewer.server import Viewer


class Client:
    """Talks to one viewer, and sends a path just as it is given."""

    def __init__(self, viewer):
        self.viewer, self.port = viewer, viewer.server_address[1]
        self.about = json.loads(self.send("api/about").body)

    def send(self, path, method="GET", **headers):
        connection = http.client.HTTPConnection(*self.viewer.server_address)
        target = path if path.startswith("/") else f"/{self.viewer.token}/{path}"
        connection.request(method, target, headers={name.replace("_", "-"): value for name, value in headers.items()})
        reply = connection.getresponse()
        reply.body = reply.read()
        connection.close()
        return reply

    def request(self, question, **query):
        return self.send(f"api/{question}?{urlencode(query | {'stamp': self.about['stamp']})}")

    def ask(self, question, **query):
        """Wait until the tables have been read."""
        for _ in range(1000):
            reply = self.request(question, **query)
            assert reply.status == 200, reply.body
            if (answer := json.loads(reply.body)).get("whole", True):
                return answer
            time.sleep(0.02)
        pytest.fail("The tables were never read.")

    def images(self, edit):
        reply = self.request("images", id=edit)
        assert reply.status == 200, reply.body
        end = 4 + int.from_bytes(reply.body[:4], "little")
        about = json.loads(reply.body[4:end])
        return about, np.frombuffer(reply.body[end:], "<f4").reshape(-1, *about["shape"])


@pytest.fixture
def serve():
    viewers = []

    def start(folder):
        viewers.append(viewer := Viewer(folder))
        threading.Thread(target=viewer.serve_forever, args=[0.005], daemon=True).start()
        return Client(viewer)

    yield start
    for viewer in viewers:
        viewer.shutdown()
        viewer.server_close()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("There is no chromium on the PATH.")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # A busy machine draws scans without a GPU.
    with sync_playwright() as playwright:
        playwright.selectors.set_test_id_attribute("data-test")
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, serve):
    """Open a folder. In the end, no script may have failed, broken the policy, or asked for anything elsewhere."""
    page, requests, faults, addresses = browser.new_page(viewport={"width": 1280, "height": 720}), [], [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", faults.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))

    def go(folder):
        addresses.append(serve(folder).viewer.address)
        page.goto(addresses[-1])
        return page

    yield go
    page.close()
    assert not faults
    assert [url for url in requests if not url.startswith((*addresses, "data:"))] == []
