"""A headless Chromium, for tests of pages."""

import json
import os
import select
import shutil
import subprocess
from contextlib import contextmanager

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
CHROMIUM_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--remote-debugging-pipe"),
    *["--no-sandbox"] * (os.geteuid() == 0),
]


class Browser:
    """One tab, driven by the DevTools protocol over a pair of pipes."""

    def __init__(self, process):
        self.events = []
        self._process, self._unread, self._asked, self._tab = process, b"", 0, {}
        target = self.ask("Target.createTarget", url="about:blank")
        self._tab = self.ask("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.ask(f"{domain}.enable")

    def ask(self, method, **params):
        self._asked += 1
        request = {"id": self._asked, "method": method, "params": params, **self._tab}
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        self._process.stdin.flush()
        while (message := self._receive()).get("id") != self._asked:
            self.events.append(message)
        assert "error" not in message, message
        return message["result"]

    def run(self, expression):
        done = self.ask("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in done, done
        return done["result"].get("value")

    def until(self, condition):
        self.run(
            f"new Promise(done => (function look() {{ ({condition}) ? done() : setTimeout(look, 5) }})())"
        )

    def open(self, path):
        self.events.clear()
        self.ask("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self._receive())
        self.until("document.querySelector('main').dataset.view")

    def go(self, address):
        self.run(f"location.hash = '{address}'")
        self.until(f"document.querySelector('main').dataset.address === '{address}'")

    def press(self, key, code):
        for kind in ("keyDown", "keyUp"):
            self.ask("Input.dispatchKeyEvent", type=kind, key=key, windowsVirtualKeyCode=code)

    def emulate(self, width, scheme, height=900):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.ask("Emulation.setDeviceMetricsOverride", **size)
        self.ask("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])

    def texts(self, selector):
        return self.run(f"[...document.querySelectorAll({selector!r})].map(node => node.textContent)")

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    def complaints(self):
        return self.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")

    def _receive(self):
        pipe = self._process.stdout.fileno()
        while b"\0" not in self._unread:
            assert select.select([pipe], [], [], 60)[0], f"Chromium is silent, after {self.complaints()}"
            more = os.read(pipe, 1 << 20)
            assert more, "Chromium has gone"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def chromium(profile):
    # It talks on descriptors 3 and 4.
    wired = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    command = [*wired, CHROMIUM, *CHROMIUM_FLAGS, f"--user-data-dir={profile}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Browser(process)
        finally:
            process.terminate()
