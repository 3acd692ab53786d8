"""Where alerts go. Every receiver is the test's own, on loopback or in its folder."""

import json
import shutil
import socket
import struct
import subprocess
import sys
import time
import unittest
from datetime import datetime, timezone
from pathlib import Path

from alerting import SOURCE, AlertTest, Receiver, fetch
from harness import gapwatch, scratch
from live_case import HOST
from sandbox import children, wait_for


def url_of(listener):
    return f"http://127.0.0.1:{listener.getsockname()[1]}"


def utc_now():
    return datetime.now(timezone.utc).replace(tzinfo=None)


def journal_fields(datagram):
    fields = {}
    while datagram:
        line, datagram = datagram.split(b"\n", 1)
        name, has_value, value = line.partition(b"=")
        if not has_value:
            (size,) = struct.unpack_from("<Q", datagram)
            value, datagram = datagram[8:][:size], datagram[9:][size:]
        fields[name.decode()] = value.decode()
    return fields


class Delivery(AlertTest):
    def start_with_switch(self, *destinations):
        """Watches no session. A rule about its folder's disk gives an alert that a reload turns on and off."""
        self.destinations = destinations
        self.start_watch(self.folder, **self.settings(True))
        return self.await_alert("relay_disk_filling", "firing")

    def settings(self, is_on):
        rules = {"relay_disk_filling": {"enabled": is_on, "threshold": 0}}
        rules |= {"relay_gone": False, "output_failing": False}
        return {"destinations": self.destinations, "rules": rules}

    def switch(self, is_on):
        count = len(self.watch.of("alert"))
        self.reload(**self.settings(is_on))
        wait_for(lambda: len(self.watch.of("alert")) > count, "the alert to change")

    def datagram_socket(self, name):
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(listener.close)
        listener.bind(str(self.box.folder / name))
        listener.settimeout(60)
        return listener

    def test_a_loss_reaches_every_kind_of_destination_while_others_are_dead(self):
        hook, pager = Receiver(self), Receiver(self)
        journal, syslog = self.datagram_socket("journal"), self.datagram_socket("syslog")
        mute = socket.create_server(("127.0.0.1", 0))
        self.addCleanup(mute.close)
        closed = socket.socket()
        self.addCleanup(closed.close)
        closed.bind(("127.0.0.1", 0))
        kept, word = self.folder / "kept", "$HOME; `x` *"
        keep = "import sys; open(sys.argv[1], 'a').write(sys.argv[2] + sys.stdin.read()); print('not a record')"
        watch = self.follow(
            labels={"team": "kernel"},
            destinations=[
                {"type": "webhook", "name": "mute", "url": url_of(mute), "timeout": "1h"},
                {"type": "alertmanager", "url": url_of(closed)},
                {"type": "command", "name": "stuck", "command": ["sleep", "600"], "timeout": "1h"},
                {"type": "webhook", "url": hook.url},
                {"type": "webhook", "url": pager.url, "min_severity": "critical"},
                {"type": "journal", "socket": journal.getsockname()},
                {"type": "syslog", "socket": syslog.getsockname()},
                {"type": "command", "command": [sys.executable, "-c", keep, str(kept), word]},
                "terminal",
            ],
        )
        self.overflow()
        first = self.await_alert("events_lost", "firing")
        expected = first | {"labels": {"host": HOST, "team": "kernel"}}
        self.assertEqual(hook.await_count(1)[0], expected)
        fields = journal_fields(journal.recv(1 << 20))
        self.assertEqual(json.loads(fields["GAPWATCH_JSON"]), expected)
        self.assertEqual((fields["PRIORITY"], fields["GAPWATCH_SOURCE"]), ("4", SOURCE))
        line = f"firing warning events_lost {SOURCE}: {first['message']}"
        self.assertIn(line, fields["MESSAGE"])
        self.assertIn(f"<28>gapwatch[{watch.process.pid}]: {line}", syslog.recv(1 << 20).decode())
        watch.await_notice(line).await_notice("not a record")
        self.assertEqual(json.loads(kept.read_text().splitlines()[0].removeprefix(word)), expected)
        wait_for(lambda: fetch(f"{self.address}/healthz")[0] == 503, "the dead Alertmanager to show")

        stuck = children(watch.process)
        watch.process.terminate()
        self.assertEqual(watch.finish().status, 0)
        self.assertEqual((hook.bodies[-1]["stopped"], pager.bodies), (True, []))
        self.assertNotIn("resolved", hook.statuses)
        for name in ("mute", "alertmanager", "stuck"):
            self.assertIn(f'never reached the destination "{name}"', watch.stderr)
        self.assertEqual([Path(f"/proc/{pid}").exists() for pid in stuck], [False] * max(len(stuck), 1))
        self.assertNotIn("not a record", watch.text)

    def test_a_backlog_is_bounded_and_counted_and_leaves_in_order(self):
        hook = Receiver(self, status=503)
        self.start_with_switch({"type": "webhook", "url": hook.url, "backlog": 2})
        wait_for(lambda: hook.attempts >= 2, "a retry")
        for is_on in (False, True, False, True, False):
            self.switch(is_on)
        self.assertEqual(self.metric("gapwatch_notifications_waiting"), 3)
        self.assertEqual(self.metric("gapwatch_notifications_dropped_total"), 3)
        hook.status = 200
        self.await_metric("gapwatch_notifications_sent_total", 3)
        alerts = [alert | {"labels": {"host": HOST}} for alert in self.watch.of("alert")]
        self.assertEqual(hook.bodies, [alerts[0], *alerts[-2:]])
        self.assertEqual(self.watch.stderr.count("cannot notify"), 1)

    def test_a_refused_notification_does_not_hold_up_the_next(self):
        hook = Receiver(self, status=400)
        self.start_with_switch({"type": "webhook", "url": hook.url})
        self.await_metric("gapwatch_notifications_dropped_total", 1)
        hook.status = 200
        self.switch(False)
        hook.await_count(1)
        self.assertEqual((hook.statuses, hook.attempts), (["resolved"], 2))

    def test_a_firing_alert_is_sent_again_until_it_resolves(self):
        manager = Receiver(self)
        self.start_with_switch({"type": "alertmanager", "url": manager.url, "resend": "1s", "min_firing": 0})
        (first,), (second,) = manager.await_count(2)[:2]
        self.assertEqual(first | {"endsAt": ""}, second | {"endsAt": ""})
        self.assertGreater(second["endsAt"], first["endsAt"])
        self.switch(False)
        self.await_metric("gapwatch_notifications_sent_total", 2)
        time.sleep(1.2)
        (last,) = manager.bodies[-1]
        self.assertEqual(last["labels"], first["labels"])
        self.assertTrue(last["annotations"]["summary"].startswith("its rule was turned off"))

    def test_alertmanager_keeps_a_brief_alert_for_long_enough_to_pass_it_on(self):
        manager, hook = Receiver(self), Receiver(self)
        patient = {"type": "alertmanager", "url": manager.url, "min_firing": "1h"}
        self.start_with_switch(patient, {"type": "webhook", "url": hook.url})
        for is_on in (False, True):
            self.switch(is_on)
        self.watch.close()
        self.assertEqual(hook.statuses, ["firing", "resolved", "firing", "firing"])
        self.assertTrue(hook.bodies[-1]["message"].startswith("still firing when gapwatch stopped"))
        items = [item for body in manager.bodies for item in body]
        self.assertEqual([datetime.fromisoformat(item["endsAt"][:-1]) > utc_now() for item in items], [True] * 3)
        self.assertEqual(items[-1]["annotations"]["summary"], hook.bodies[-1]["message"])

    def test_a_reload_corrects_and_adds_destinations(self):
        wrong, right, added = Receiver(self, status=404), Receiver(self), Receiver(self)
        alert = self.start_with_switch({"type": "webhook", "url": wrong.url + "secret"})
        self.watch.await_notice("HTTP status 404")
        self.destinations = [{"type": "webhook", "url": receiver.url} for receiver in (right, added)]
        self.reload(**self.settings(True))
        self.switch(False)
        for receiver in (right, added):
            told = [(body["id"], body["status"]) for body in receiver.await_count(2)]
            self.assertEqual(told, [(alert["id"], "firing"), (alert["id"], "resolved")])
        self.assertNotIn("secret", self.watch.stderr + self.metrics())

    def test_a_flag_takes_the_place_of_the_files_destinations_of_its_type(self):
        of_file, of_flag, manager = Receiver(self), Receiver(self), Receiver(self)
        self.destinations = [{"type": "webhook", "url": of_file.url}, {"type": "alertmanager", "url": manager.url}]
        flags = ("--webhook", of_flag.url, "--rule", "relay_disk_filling=on")
        self.start_watch(*flags, self.folder, **self.settings(False))
        of_flag.await_count(1)
        manager.await_count(1)
        self.watch.close()
        self.assertEqual(of_file.bodies, [])

    def test_a_command_that_hangs_is_killed_and_given_up(self):
        self.start_with_switch({"type": "command", "command": ["sleep", "600"], "timeout": "100ms"})
        self.await_metric("gapwatch_notifications_dropped_total", 1)
        self.assertEqual(self.metric("gapwatch_notification_failures_total"), 3)
        self.assertIn("sleep took over 100 ms, and was killed", self.watch.stderr)

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl")
    def test_tls_is_verified_and_the_token_is_read_each_time(self):
        pair = (self.folder / "cert.pem", self.folder / "key.pem")
        request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        command = ["openssl", *request.split(), "-out", pair[0], "-keyout", pair[1]]
        subprocess.run(command, check=True, capture_output=True)
        trusted, stranger = Receiver(self, certificate=pair), Receiver(self, certificate=pair)
        (self.folder / "token").write_text("first\r\n")
        self.start_with_switch(
            {"type": "webhook", "url": trusted.url, "ca_file": "cert.pem", "token_file": "token"},
            {"type": "webhook", "url": stranger.url, "token_file": "token"},
        )
        trusted.await_count(1)
        (self.folder / "token").write_text("second")
        self.switch(False)
        trusted.await_count(2)
        self.watch.await_notice("certificate")
        self.assertEqual((trusted.tokens, stranger.attempts), (["Bearer first", "Bearer second"], 0))


class Settings(unittest.TestCase):
    def check(self, text):
        path = scratch() / "c.yaml"
        path.write_text(f"alerts:\n  {text}\n")
        return gapwatch("check-config", path)

    def test_ordinary_forms_are_taken(self):
        for text in (
            "destinations: journald",
            "destinations: []\n  rules: {}\n  labels:",
            "destinations:\n  - Syslog\n  - {type: command, command: cat, resend: 0s}",
            "destinations: {type: command, command: [cat, '', 1], min-severity: Critical}",
            "rules: {incoherence: off, loss-sustained: {threshold: 0.5/s, hold: 2 min}, relay_gone: }",
            "rules: {state_corrupted: {programs: java}, buffers_filling: {threshold: 50%, hold: 0}}",
        ):
            with self.subTest(text):
                done = self.check(text)
                self.assertEqual((done.status, done.stderr), (0, ""))

    def test_a_mistake_is_named_with_its_line(self):
        for text, cause in (
            ("rules: {event_lost: off}", 'the nearest is "events_lost"'),
            ("rules: {events_lost: {treshold: 1}}", 'the nearest is "threshold"'),
            ("rules: {events_lost: {severity: page}}", "not info, warning or critical"),
            ("rules: {events_lost: {hold: 5}}", "not a duration"),
            ("rules: {events_lost: {resolve_after: 0}}", "less than the least"),
            ("rules: {events_lost: {programs: [a]}}", "only state_corrupted"),
            ("rules: {relay_gone: {threshold: 1}}", "this rule has none"),
            ("rules: {loss_sustained: {threshold: 1%}}", "events a second"),
            ("destinations: [webhok]", 'the nearest is "webhook"'),
            ("destinations: [pagerduty]", "holds its integration key"),
            ("destinations: [slack]", 'needs "url"'),
            ("destinations: [webhook]", 'needs "url"'),
            ("destinations: {type: webhook, url: 'localhost:9093'}", "must start with http"),
            ("destinations: {type: syslog, url: 'http://127.0.0.1'}", 'has no "url"'),
            ("destinations: {type: webhook, url: 'http://127.0.0.1', token_file: none}", "cannot read the token"),
            ("destinations: {type: webhook, url: 'http://127.0.0.1', token_file: c.yaml}", "one word"),
            ("destinations: {type: alertmanager, url: 'http://127.0.0.1', resend: 0}", "less than the least"),
            ("destinations: {type: command, command: cat -u}", "no shell splits it"),
            ("destinations: [{type: terminal, name: a}, {type: terminal, name: a}]", "another destination"),
            ("labels: {source: x}", "sets \"source\" itself"),
            ("labels: {a-b: x}", "letters, digits and underscores"),
        ):
            with self.subTest(text):
                done = self.check(text)
                self.assertEqual(done.status, 2)
                self.assertIn("c.yaml:2: ", done.stderr)
                self.assertIn(cause, done.stderr)
