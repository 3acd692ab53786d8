"""Alerts in chat and paging services, and `test-alert`. Every service is a mock on loopback."""

import json
import re
import socket
import unittest

from alerting import SOURCE, AlertTest, Receiver
from harness import Watch, gapwatch
from paging_mocks import ROUTING_KEY, SERVICES, Service
from sandbox import wait_for
from test_export import renamed

ZERO_WIDTH_SPACE = "\u200b"


class Paging(AlertTest):
    def setUp(self):
        super().setUp()
        (self.folder / "key").write_text(ROUTING_KEY + "\n")
        self.services = {name: Service(self, name) for name in SERVICES}
        self.pagerduty = {"type": "pagerduty", "url": self.services["pagerduty"].url, "token_file": "key"}
        self.flags = [word for name in ("slack", "teams", "discord") for word in (f"--{name}", self.services[name].url)]

    def await_all(self, count):
        for service in self.services.values():
            wait_for(lambda: len(service.shown) >= count or service.refusals, f"{count} messages in {service.name}")
            self.assertEqual(service.refusals, [], service.name)

    def test_a_loss_fires_and_resolves_in_each_service(self):
        self.services["slack"].busy = self.services["discord"].busy = 2
        watch = self.follow(*self.flags, destinations=self.pagerduty, rules={"events_lost": {"resolve_after": "1h"}})
        self.overflow()
        first = self.await_alert("events_lost", "firing")
        self.box.lttng("destroy", "s")
        last = self.await_alert("events_lost", "resolved")
        self.await_all(2)
        for name, service in self.services.items():
            for shown, alert, word in zip(service.shown, (first, last), ("Firing", "Resolved"), strict=True):
                for part in ("events_lost", SOURCE, f"watched on {socket.gethostname()}", alert["message"]):
                    self.assertIn(part, shown)
                self.assertTrue(name == "pagerduty" or word in shown and f"{alert['id']}-{alert['update']}" in shown)
            self.assertIn("--subbuf-size", service.shown[0])
        trigger, resolve = self.services["pagerduty"].bodies
        self.assertEqual((trigger["event_action"], resolve["event_action"]), ("trigger", "resolve"))
        self.assertEqual(trigger["dedup_key"], resolve["dedup_key"])
        self.assertNotIn("secret", watch.stderr + self.metrics())

    def test_a_stop_is_told_in_chat_and_neither_pages_nor_resolves(self):
        watch = self.start_watch(*self.flags, destinations=self.pagerduty, rules={"relay_gone": {"hold": "10ms"}})
        self.await_all(1)
        watch.close()
        self.assertEqual([body["event_action"] for body in self.services["pagerduty"].bodies], ["trigger"])
        self.assertRegex(self.services["slack"].shown[-1], "(?s)^Still firing.*when gapwatch stopped")

    def test_names_cannot_mention_link_or_format(self):
        names = ("<!channel> @everyone <@U1> ```", "``` *evil* [evil](https://evil.example) <https://evil|evil>")
        names += ("evil\n# {{DATE(2020-01-01T00:00:00Z)}} &lt; \x1b\"\\",)
        for count, name in enumerate(names, 1):
            # The configuration gives the host's name, and a folder's name is the source of its disk's alert.
            folder = self.folder / name.replace("/", "|")
            folder.mkdir()
            rules = {"relay_disk_filling": {"threshold": 0}}
            self.configure(destinations=self.pagerduty, labels={"host": name}, rules=rules)
            watch = Watch(self, "--config", self.config, *self.flags, folder)
            self.await_all(count)
            watch.process.kill()
            for service in self.services.values():
                with self.subTest(service.name, name=name):
                    readable = name.replace("`", "'").split("\x1b")[0].split("\n")[-1]
                    self.assertIn(readable, service.shown[-1].replace(ZERO_WIDTH_SPACE, ""))
                    self.assertRegex(service.parsed[-1], r"^(\**Firing: relay_disk_filling \(warning\)\**\n)?$")
                    self.assertNotRegex(json.dumps(service.bodies[-1]), r"@\w|://|\{\{D|\\u001b")

    def test_nor_can_a_thread_s_name(self):
        self.configure(destinations=self.pagerduty)
        trace = renamed(b"```<!here> @all", b"```<!here> @all")
        Watch(self, "--config", self.config, *self.flags, trace, "--until-end").finish()
        self.await_all(2)
        for service in self.services.values():
            self.assertIn(f"'''<!here> @{ZERO_WIDTH_SPACE}all", service.shown[-1])
            self.assertNotIn("here", "".join(service.parsed))

    def test_long_names_are_cut_to_each_service_s_limit(self):
        relay_dir = self.folder.joinpath(*["<é>" * 60] * 15)
        relay_dir.mkdir(parents=True)
        settings = {"destinations": self.pagerduty, "labels": {"host": "@€" * 3000}}
        rules = {"relay_disk_filling": {"threshold": 0}}
        self.start_watch(*self.flags, "--relay-dir", relay_dir, rules=rules, **settings)
        self.await_all(1)
        for service in self.services.values():
            self.assertRegex(service.shown[0], "(?s)<é>.*…, watched on @.*….*% full")

    def test_test_alert_sends_one_to_each_and_prints_the_answers(self):
        hook, manager = Receiver(self), Receiver(self)
        others = [{"type": "webhook", "url": hook.url, "min_severity": "critical"}]
        others += [{"type": "command", "command": "true"}]
        self.configure(destinations=[self.pagerduty, *others], labels={"team": "kernel"})
        run = gapwatch("test-alert", "--config", self.config, *self.flags, "--alertmanager", manager.url)
        self.assertEqual((run.status, run.stderr), (0, ""))
        answers = {"slack": "200, ok", "teams": "202", "discord": "204", "pagerduty": "202", "webhook": "200"}
        lines = [f"{name}: delivered: HTTP status {answer}\n" for name, answer in answers.items()]
        self.assertCountEqual(run.lines, [*lines, "alertmanager: delivered: HTTP status 200\n", "command: delivered\n"])
        for service in self.services.values():
            (shown,) = service.shown
            self.assertIn("nothing is wrong", shown)
        (body,), ((item,),) = hook.bodies, manager.bodies
        self.assertEqual((body["rule"], body["severity"], body["labels"]["team"]), ("test", "critical", "kernel"))
        self.assertEqual((item["labels"]["alertname"], item["labels"]["severity"]), ("test", "warning"))

    def test_test_alert_names_each_failure_and_tries_once(self):
        broken, mute, closed = Receiver(self, status=503), socket.create_server(("127.0.0.1", 0)), socket.socket()
        self.addCleanup(mute.close)
        self.addCleanup(closed.close)
        closed.bind(("127.0.0.1", 0))
        (self.folder / "key").write_text("wrong")
        slack = self.services["slack"].url
        destinations = [
            self.pagerduty,
            {"type": "mattermost", "name": "right", "url": slack},
            {"type": "webhook", "name": "wrong-type", "url": slack},
            {"type": "teams", "url": broken.url},
            {"type": "discord", "url": f"http://127.0.0.1:{mute.getsockname()[1]}", "timeout": "500ms"},
            {"type": "alertmanager", "url": f"http://127.0.0.1:{closed.getsockname()[1]}"},
            {"type": "command", "command": "false"},
        ]
        self.configure(destinations=destinations)
        run = gapwatch("test-alert", "--config", self.config)
        answers = dict(line.split(": ", 1) for line in run.lines)
        self.assertEqual((run.status, len(run.lines), broken.attempts), (2, len(destinations), 1))
        self.assertRegex(answers.pop("right"), "^delivered")
        for name, cause in (
            ("pagerduty", "400, Invalid routing key"),
            ("wrong-type", "400, needs text"),
            ("teams", "503"),
            ("discord", "timed out"),
            ("alertmanager", "connect"),
            ("command", "status 1"),
        ):
            self.assertRegex(answers[name], f"^FAILED: .*{cause}")
        self.assertNotIn("secret", run.text + run.stderr)


class Mistakes(unittest.TestCase):
    def test_each_is_named(self):
        for arguments, cause in (
            ((), "no destination to test"),
            (("hooks",), "name a destination with a flag"),
            (("--slack", "hooks"), "must start with http"),
            (("--pagerduty", "/nonexistent"), "cannot read the token"),
        ):
            run = gapwatch("test-alert", *arguments)
            self.assertEqual((run.status, run.text), (2, ""))
            self.assertRegex(run.stderr, re.escape(cause))
