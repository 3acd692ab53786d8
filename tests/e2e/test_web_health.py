"""The page shows no health that it does not know."""

import shutil
import urllib.parse

from harness import RECORDING, Watch, analyze, scratch
from live_case import HOST, LARGE, SMALL
from nats import Cluster
from page_case import PageTest, behind_nginx
from sandbox import finish_pool, free_ports, wait_for
from web_case import Client, Server, next_event, stored_recording

LOST_CONNECTION = ("net::ERR_",)


class Collect(Watch):
    command = "collect"


class Health(PageTest):
    def test_an_unanswered_request_is_given_up_on_and_another_source_gets_no_figures(self):
        browser = self.browser
        self.expected_errors = LOST_CONNECTION
        self.before_each_page("{ const wait = setTimeout; setTimeout = (f, ms) => wait(f, ms > 15000 ? 3000 : ms); }")
        browser.open(self.recorded.address)
        browser.await_text("#verdict h1", "events lost")
        # The stream of events is open already, and stays so.
        browser.devtools("Fetch.enable", patterns=[{"urlPattern": "*api/sources*"}])
        self.addCleanup(browser.devtools, "Fetch.disable")
        browser.run('location.hash = "source=other/s"')
        browser.await_text("#link", "Disconnected")
        self.assertEqual(browser.texts("#verdict"), [])
        browser.devtools("Fetch.disable")
        browser.run('location.hash = ""')
        browser.await_text("#link", "Recorded")

    def test_a_refusal_is_shown_with_its_reason(self):
        browser = self.browser
        self.expected_errors = (*LOST_CONNECTION, "status of 503", "status of 401")
        (port,), token = free_ports(1), scratch() / "token"
        token.write_text("a-token-of-some-length")
        server = Server(self.addCleanup, stored_recording()[0], "--listen", str(port))
        for _ in range(24):
            self.addCleanup(server.open("/api/events").close)
        browser.open(server.address + "?token=of-an-earlier-run")
        browser.await_text("#trouble", "too many clients")
        browser.await_text("#link", "Recorded")
        server.close()
        Server(self.addCleanup, stored_recording()[0], "--listen", str(port), "--token-file", token)
        browser.await_text("#link", "No access")
        browser.await_text("#trouble", "send the token")

    def test_behind_a_proxy_the_token_is_needed_and_a_dead_server_is_not_live(self):
        browser = self.browser
        self.expected_errors = (*LOST_CONNECTION, "status of 502")
        trace = shutil.copytree(RECORDING, scratch() / "trace")
        (metadata,) = trace.rglob("metadata")
        self.addCleanup(metadata.open("ab").close)  # As LTTng keeps it. Otherwise the session soon counts as ended.
        watch = Watch(self, "--listen", 0, trace).await_notice("serving")
        address, token = behind_nginx(self.addCleanup, watch).split("?")
        self.assertEqual(Client(address).fetch("/ops/gapwatch/api/sources")[0], 401)
        # Each event must come through as it is sent.
        with Client(address).open(f"/ops/gapwatch/api/events?{token}") as events:
            self.assertEqual(next_event(events, "change"), {})
        browser.open(f"{address}?{token}")
        browser.await_text("#link", "Live")
        watch.close()
        browser.await_text("#link", "Disconnected")
        browser.await_text("#trouble", "gapwatch does not answer")

    def test_what_is_losing_now_comes_first_and_a_dead_relay_is_shown(self):
        browser = self.browser
        relay = self.start_daemons()
        for name in "ab":
            self.box.create_session(name, SMALL, events="pool:setup")
        finish_pool(self.box.start_pool(1, 1, 1, 0))
        # An old loss, in the same store.
        store = scratch() / "store"
        old = analyze("--store", store, RECORDING).summary["source"]
        watch = Watch(self, "--listen", 0, "--store", store, "--rule=events_lost.threshold=1000000000", self.box.url)
        browser.open(behind_nginx(self.addCleanup, watch))
        wait_for(lambda: browser.await_text("#source").split() == sorted([old, f"{HOST}/a", f"{HOST}/b"]), "all")
        self.box.lttng("enable-event", "-u", "-s", "b", "-c", "jobs", "pool:job_*")
        self.burst()
        browser.await_text("#verdict h1", "Losing events on CPU")
        self.assertEqual(browser.run('return document.getElementById("source").value'), f"{HOST}/b")
        self.assertEqual(watch.of("alert"), [])

        # The range of a session that is idle goes on up to now.
        ends = "#rates .ends span:last-child"
        browser.click("#ranges a")
        first = browser.await_text(ends)
        wait_for(lambda: browser.await_text(ends) != first, "the range to move on")

        relay.kill()
        browser.run('location.hash = "view=hosts"')
        browser.await_text("#hosts-list .alert", "relay_gone")
        self.assertNotIn("none with an alert", browser.await_text("#hosts-title"))
        self.assertEqual(browser.texts("#hosts-list .badge.good"), [])

    def test_serve_knows_whether_its_store_is_being_watched_and_advice_outlasts_a_restart(self):
        browser = self.browser
        self.start_daemons()
        url, store = self.box.create_session("s", SMALL), scratch() / "store"
        watch = Watch(self, "--store", store, url).await_notice("watching")
        self.burst()
        watch.await_record("alert")
        browser.open(Server(self.addCleanup, store).address)
        browser.await_text("#advice", "--subbuf-size")
        for end in ("terminate", "kill"):
            browser.await_text("#link", "Live")
            getattr(watch.process, end)()
            watch.finish()
            browser.await_text("#link", "Not watched")
            browser.await_text("#verdict h1", "Not watched since")
            self.assertNotIn("interrupt", browser.await_text("#advice", "if the session still runs"))
            watch = Watch(self, "--store", store, "--listen", 0, url).await_notice("watching")
        browser.open(watch.address)
        browser.await_text("#link", "Live")
        browser.await_text("#advice", "--subbuf-size")

    def test_a_collector_says_when_a_host_s_watch_has_stopped(self):
        browser = self.browser
        self.start_daemons()
        bus, folder = Cluster(self.box, 1).start().url, scratch()
        url = self.box.create_session("s", LARGE)
        self.trickle()
        watch = Watch(self, url, "--store", folder / "host", "--publish", bus, "--host-name", "publisher")
        browser.open(Collect(self, bus, "--store", folder / "fleet", "--listen", 0).address)
        browser.await_text("#verdict h1", "No loss so far")
        watch.close()
        browser.await_text("#verdict h1", "Not watched since")
        browser.await_text("#link", "Not watched")

    def test_a_count_and_its_cpus_are_of_one_range(self):
        (cpu,) = {gap["cpu"] for gap in self.printed.gaps}
        self.browser.open(f"{self.recorded.address}#{urllib.parse.urlencode({'last': '1us'})}")
        lost = self.printed.summary["events_lost"]
        self.assertEqual(self.browser.await_text("#verdict h1"), f"{lost:,} events lost on CPU {cpu}")

    def test_an_unverifiable_trace_is_not_shown_as_whole(self):
        trace = shutil.copytree(RECORDING, scratch() / "trace", ignore=shutil.ignore_patterns("channel0_0"))
        store = scratch() / "store"
        self.assertEqual(analyze("--store", store, trace).summary["doubts"], ["cpu_unobserved"])
        self.browser.open(Server(self.addCleanup, store).address)
        self.browser.await_text("#verdict h1", "cannot be ruled out")
        self.browser.await_text("#verdict p", "nothing from a CPU")
