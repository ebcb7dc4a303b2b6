"""The dashboard, in Chromium."""

import pytest
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import until
from nats import command_handler
from web import Dashboard

pytestmark = pytest.mark.release

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


class Browser(webdriver.Chrome):
    def __init__(self, site):
        options = webdriver.ChromeOptions()
        for flag in (
            "--headless=new",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--window-size=1280,900",
            f"--user-data-dir={site.folder}/browser",
        ):
            options.add_argument(flag)
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        super().__init__(service=Service("/usr/bin/chromedriver", env=site.env), options=options)

    def text(self, selector="body"):
        return self.execute_script("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def shows(self, text, card=None):
        try:
            until(lambda: text in self.text(f'[aria-label="{card}"]' if card else "body"))
        except AssertionError:
            raise AssertionError(f"no {text} in:\n{self.text()}") from None

    def press(self, name):
        """A link or a button, by its label or its text."""

        def attempt():
            found = self.find_elements(By.XPATH, f'//*[self::a or self::button][@aria-label="{name}" or .="{name}"]')
            try:
                return found and found[0].click() is None
            except StaleElementReferenceException:
                return False

        until(attempt)

    def type(self, *keys):
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def tab_to(self, label):
        for _ in range(50):
            self.type(Keys.TAB)
            if self.switch_to.active_element.accessible_name.strip() == label:
                return
        raise AssertionError(f"the keyboard does not reach {label}")


@pytest.fixture
def browser(site, rpc):
    with Browser(site) as made:
        made.get(Dashboard(rpc).url)
        made.shows("keeping up")
        yield made


def test_a_stuck_job_and_a_failing_handler_are_found_and_dealt_with(site, rpc, gate, browser):
    assert "token" not in browser.current_url
    site.configure("[pools.default]\nmax_workers = 2\n[handlers.flaky]\ncommand = ['cat', 'mended']")
    rpc("reload")
    stuck = rpc.shell(f"echo first; ({gate.script}); echo second; sleep 999")
    gate.started()
    failed = [rpc.run("flaky", retries=1, backoff=0)["id"] for _ in range(2)]
    rpc("submit_many", handler="sleep", args=[{"ms": 50}] * 5000, batch="load")
    browser.shows("empty in", "Pools")
    assert len(browser.find_elements(By.CSS_SELECTOR, ".chart path")) >= 10

    browser.press(stuck)
    browser.shows("first", "stdout")
    gate.release(stuck)
    browser.shows("first\nsecond", "stdout")
    browser.press(f"Cancel job {stuck}")
    browser.switch_to.alert.accept()
    assert rpc.finished(stuck)["state"] == "cancelled"

    browser.press("Batches")
    browser.shows("of 5,000")
    browser.press("Cancel")
    browser.switch_to.alert.accept()
    assert rpc("wait", batch="load")["cancelled"] > 0

    browser.press("Overview")
    browser.shows("flaky\tdefault\t4\t100%\t2", "Handlers that have failed")
    browser.press(failed[1])
    browser.shows("mended: No such file", "stderr")
    browser.press("1")
    browser.shows("mended: No such file", "stderr of attempt 1")
    (site.folder / "mended").touch()
    browser.press("Overview")
    browser.press("Retry failed")
    browser.switch_to.alert.accept()
    browser.shows("Retrying 2 jobs")
    assert rpc("wait", ids=failed)["succeeded"] == 2

    browser.press("Jobs")
    browser.shows("5003")
    browser.press("Older")
    browser.shows("4953")
    browser.press("Jobs")
    browser.tab_to("Handler")
    browser.type("flaky")
    until(lambda: len(browser.find_elements(By.CSS_SELECTOR, "tbody tr")) == 2)
    assert browser.get_log("browser") == []


def test_a_shared_pool(site, network, gate):
    server = network.server().start()
    front, _ = (network.host(rest=command_handler("gated", *gate.args["argv"])).rpc for _ in range(2))
    front("pause")
    job = front.submit("gated")
    gate.started()
    front("pause", all_hosts=True)
    with Browser(site) as browser:
        browser.get(Dashboard(front).url)
        browser.shows("paused on all hosts", "Pools")
        browser.press("Resume pool work")
        browser.switch_to.alert.accept()
        browser.shows("paused on this host", "Pools")
        browser.press(job)
        browser.shows("it runs on another host", "Output")
        gate.release(job)
        browser.shows("succeeded")
        server.kill()
        browser.press("Overview")
        browser.shows("Nothing is running in the pools that can be reached")


def test_keyboard_colours_text_and_the_token(site, rpc, browser):
    browser.tab_to("Most workers in pool default")
    browser.type("7", Keys.ENTER)
    until(lambda: rpc.pool()["max_workers"] == 7)
    browser.tab_to("Pause pool default")
    for outlook in ("paused", "keeping up"):  # The focus outlasts the refreshes.
        browser.type(Keys.ENTER)
        browser.shows(outlook, "Pools")

    backgrounds = set()
    for scheme in ("dark", "light"):
        browser.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )
        backgrounds.add(browser.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
    assert len(backgrounds) == 2

    site.configure("[schedules.nightly]\ncron = '@daily'\nhandler = 'noop'")
    rpc("reload")
    job = rpc.finished(rpc.shell(f"printf '{MARKUP}\\377'; exit 1", label=MARKUP, batch=MARKUP))["id"]
    exact = rpc.ask(
        '{"jsonrpc":"2.0","id":0,"method":"submit","params":{"handler":"echo","args":[9007199254740993,1.10]}}'
    )
    for page, text in [
        (f"job?id={job}", MARKUP + "\ufffd"),
        ("batches", MARKUP),
        ("schedules", "@daily"),
        ("jobs", MARKUP),
        (f"job?id={exact['result']['id']}", "9007199254740993,\n  1.10"),
        ("job?id=999", "there is no job 999"),
    ]:
        browser.execute_script("location.hash = arguments[0]", "#/" + page)
        browser.shows(text)
        assert not browser.find_elements(By.CSS_SELECTOR, "main img, main b")
    assert browser.get_log("browser") == []

    browser.press("Jobs")
    browser.shows(MARKUP)
    rpc("dashboard", renew=True)
    browser.shows("this needs the token")
    assert browser.text("main") == ""
