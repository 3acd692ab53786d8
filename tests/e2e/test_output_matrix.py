"""Every output against every fault. Each cell is a gapwatch with all its outputs, one of which fails.

The cells go through the steps together, on the folder of one real relay, since most of a cell's time is waiting."""

import os
import re
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from alerting import AlertTest, fetch, total
from harness import GAPWATCH, Watch, analyze, scratch
from outputs import Bus, Command, Page, Pipe, Store, Webhook, lost_by, lost_in
from sandbox import finish_pool, free_ports, wait_for

OUTPUTS = ("stdout", "stderr", "log", "store", "webhook", "command", "page", "bus")
FAULTS = os.environ.get("GAPWATCH_MATRIX_FAULTS", "stuck closed full recovered").split()
RULES = {"store": "store_full", "bus": "bus_unreachable"}
SETTINGS = ("events_lost.resolve_after=1s", "output_failing.resolve_after=0s", "bus_unreachable.hold=0s")


class Collect(Watch):
    command = "collect"


class Terminal(Pipe):
    """Standard error, which gets a line for each alert."""

    def lost(self):
        counts = re.findall(r"(?i)resolved.*events_lost.*?([\d,]+) events? lost", "\n".join(self.lines))
        return sum(int(count.replace(",", "")) for count in counts)


class Cell:
    def __init__(self, test, output, fault, bus):
        self.test, self.output, self.fault, self.name = test, output, fault, f"{output}-{fault}"
        self.folder, (self.port,) = scratch(), free_ports(1)
        self.ends = ends = {
            "stdout": Pipe(test, self.folder / "stdout", output == "stdout" and fault),
            "stderr": Terminal(test, self.folder / "stderr", output == "stderr" and fault),
            "log": Pipe(test, self.folder / "log", output == "log" and fault),
            "store": Store(test, self.folder / "store"),
            "webhook": Webhook(test, output == "webhook" and fault),
            "command": Command(self.folder / "command"),
            "bus": bus,
        }
        (self.folder / "config").write_text("alerts: {destinations: [{type: terminal}]}")
        arguments = {
            "config": self.folder / "config",
            "output": ends["log"].path,
            "store": ends["store"].path,
            "webhook": ends["webhook"].url,
            "alert-command": ends["command"].path,
            "listen": self.port,
            "publish": bus.url,
            "host-name": self.name,
        }
        command = [GAPWATCH, "watch", "--json", test.box.traces, *(f"--rule={setting}" for setting in SETTINGS)]
        with open(ends["stdout"].path, "wb") as stdout, open(ends["stderr"].path, "wb") as stderr:
            self.process = test.box.start(
                command + [f"--{name}={value}" for name, value in arguments.items()], stdout=stdout, stderr=stderr
            )
        ends["store"].pid = self.process.pid

    def get(self, path):
        return fetch(f"http://127.0.0.1:{self.port}{path}")

    def wait_for(self, condition, what):
        try:
            wait_for(lambda: self.process.poll() is not None or condition() or time.sleep(0.3), what)
            assert self.process.returncode is None, f"it ended with status {self.process.returncode}"
        except (TimeoutError, AssertionError) as error:
            error.add_note(f"{self.name}: {self.get('/healthz')}\n{self.said}")
            raise

    @property
    def said(self):
        return "\n".join(filter(None, self.ends["stderr"].lines))[-6000:]

    def await_start(self, events):
        def has_started():
            metrics = self.get("/metrics")[1]
            return total(metrics, "gapwatch_events_total") == events and "gapwatch_fleet_bus_up 1" in metrics

        self.wait_for(has_started, "the first events")
        self.ends["page"] = Page(self.test, self.port)
        self.wait_for(lambda: self.ends["page"].data, "the page's stream")

    def break_output(self):
        recoverable = "full" if self.output in ("webhook", "command") else "stuck"
        getattr(self.ends[self.output], recoverable if self.fault == "recovered" else self.fault)()

    def await_report(self, is_failing):
        """In /healthz, in the metrics, and in an alert that reaches another output."""
        if self.output == "page":
            return self.test.assertEqual(self.get("/healthz"), (200, "ok\n"))
        witness = self.ends["command" if self.output == "webhook" else "webhook"]
        alert = (RULES.get(self.output, "output_failing"), "firing" if is_failing else "resolved")
        self.wait_for(lambda: alert in ((each["rule"], each["status"]) for each in witness.alerts), alert)
        self.wait_for(lambda: self.get("/healthz")[0] == (503 if is_failing else 200), "/healthz")
        kind = "destination" if self.output in ("webhook", "command") else self.output
        down = re.findall(r'^gapwatch_output_up{output="(\w+)".* 0$', self.get("/metrics")[1], re.MULTILINE)
        self.test.assertEqual(down, [kind] * is_failing, self.name)

    @property
    def working(self):
        return {name for name in OUTPUTS if name != self.output or self.fault == "recovered"}

    def await_loss(self, lost, later):
        for name in sorted(self.working - {"bus"}, key="store".__eq__):
            # A command is given up on after three attempts, so it may have missed the first loss.
            expected = {lost, later} if name == self.output == "command" else {lost}
            self.wait_for(lambda: self.ends[name].lost() in expected, f"{name} to have {lost} lost events")

    def terminate(self):
        began = time.monotonic()
        self.process.terminate()
        try:
            self.process.wait(30)
        except subprocess.TimeoutExpired:
            pass
        return time.monotonic() - began


class Matrix(AlertTest):
    def lose_events(self):
        """Returns the session's gaps so far, which account for every event."""
        self.emitted += finish_pool(self.box.start_pool(workers=2, bursts=1, jobs=3000, pause_ms=0))
        self.box.lttng("stop", "s")
        run = analyze(self.box.traces)
        self.assertEqual(run.summary["events"] + lost_in(run.gaps), self.emitted)
        self.box.lttng("start", "s")
        return run.gaps

    def lose_more_than(self, lost):
        while lost_in(gaps := self.lose_events()) == lost:
            pass
        return gaps

    def check_bus(self, bus, cells, gaps):
        """A collector has each host's alerts once, and the gaps of each whose store works."""
        collector = Collect(self, bus.url, "--store", scratch() / "fleet")
        storing = sum("store" in cell.working for cell in cells)

        def has_all():
            alerts = collector.of("alert")
            told = {lost_by(alert for alert in alerts if alert["host"] == cell.name) for cell in cells}
            return told == {lost_in(gaps)} and lost_in(collector.gaps) >= storing * lost_in(gaps) or time.sleep(0.3)

        collector.wait_for(has_all, "the collector")
        collector.close()
        heard = Counter(gap["id"] for gap in collector.gaps if gap["events_lost"])
        self.assertEqual(heard, {gap["id"]: storing for gap in gaps if gap["events_lost"]})
        records = Counter((alert["host"], alert["id"], alert["update"]) for alert in collector.of("alert"))
        self.assertEqual(set(records.values()), {1})

    def test_a_failing_output_is_reported_and_stops_nothing_else(self):
        self.start_session()
        self.emitted = finish_pool(self.box.start_pool(workers=1, bursts=1, jobs=1, pause_ms=0))
        shared = Bus(self.box)
        cells = [
            Cell(self, output, fault, Bus(self.box) if output == "bus" else shared)
            for output in OUTPUTS
            for fault in FAULTS
        ]
        recovering = [cell for cell in cells if cell.fault == "recovered"]
        pool = self.enterContext(ThreadPoolExecutor(len(cells)))

        def together(step, some=cells):
            return list(pool.map(step, some))

        together(lambda cell: cell.await_start(self.emitted))
        for cell in cells:
            cell.break_output()
        first = lost_in(self.lose_more_than(0))
        together(lambda cell: cell.await_report(is_failing=True))
        for cell in recovering:
            cell.ends[cell.output].resume()
        together(lambda cell: cell.await_report(is_failing=False), recovering)

        gaps = self.lose_more_than(first)
        together(lambda cell: cell.await_loss(lost_in(gaps), lost_in(gaps) - first))
        publishers = [cell for cell in cells if "bus" in cell.working]
        for bus in {cell.ends["bus"] for cell in publishers}:
            self.check_bus(bus, [cell for cell in publishers if cell.ends["bus"] is bus], gaps)

        # One after another, so that they do not wait for the processor.
        times = [pool.submit(cell.terminate) for cell in cells if not time.sleep(0.2)]
        for cell, seconds in zip(cells, times):
            with self.subTest(cell.name):
                self.assertLess(seconds.result(), 5, cell.said)
                has_missed = cell.output in ("stdout", "log", "store") and cell.fault != "recovered"
                self.assertEqual(cell.process.returncode, 2 if has_missed else 0, cell.said)
