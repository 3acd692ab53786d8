"""`top` in tmux, against a real server."""

import collections
import json
import os
import re
import select
import shlex
import shutil
import signal
import socket
import subprocess
import unittest
import urllib.request

from harness import GAPWATCH, MODEL, RECORDING, ROOT, Watch, gapwatch, scratch, stored_and_printed
from live_case import SMALL, LiveTest
from sandbox import free_ports, is_listening, stop, wait_for
from test_export import renamed

BLOCKS = "[▁-▇]"
CPU = re.compile(rf"^ +(\d+) +\S+ +{BLOCKS}", re.MULTILINE)
THREAD = re.compile(r"^ *(\d+) (.{15}) +(~?[\d.]+) +([\d.]+ .?s) +(~?[\d.]+ .?s) +([\d.]+ .?s) +\S+%", re.MULTILINE)


def nanoseconds(words):
    number, unit = words.lstrip("~").split()
    return float(number) * {"ns": 1, "us": 1e3, "ms": 1e6, "s": 1e9}[unit]


class Terminal:
    """A tmux server of its own, whose shell runs top and then tells what became of the terminal."""

    def __init__(self, test, *arguments, size=(80, 24), **environment):
        self.test, self.folder = test, scratch()
        variables = [f"{name}={value}" for name, value in ({"LC_ALL": "C.UTF-8"} | environment).items()]
        top = ["env", *variables, str(GAPWATCH), "top", "--refresh=200ms", *map(str, arguments)]
        (self.folder / "run").write_text(
            "trap : INT; echo the earlier screen; before=$(stty -g)\n"
            f"""sh -c 'echo $$ >pid; exec "$@"' - {shlex.join(top)}\n"""
            'status=$?; [ "$(stty -g)" = "$before" ] && echo same modes; echo "status $status"; read -r _\n'
        )
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "-c", self.folder, "sh run")
        test.addCleanup(self.close)

    def close(self):
        """A hang-up brings a SIGCONT, which LeakSanitizer does not survive at exit, so top is killed first."""
        shell = self.tmux("display", "-p", "#{pane_pid}", check=False)
        if shell.strip():
            os.killpg(int(shell), signal.SIGKILL)
        self.tmux("kill-server", check=False)

    def tmux(self, *arguments, check=True):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.folder / "socket", *map(str, arguments)]
        environment = os.environ | {"LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"}
        return subprocess.run(command, env=environment, check=check, capture_output=True, encoding="utf-8").stdout

    @property
    def pid(self):
        return int((self.folder / "pid").read_text())

    def press(self, *keys):
        self.tmux("send-keys", *keys)
        return self

    def resize(self, columns, rows):
        self.tmux("resize-window", "-x", columns, "-y", rows)
        return self

    def shows(self, *patterns):
        """Returns the screen once it has all of these, and has stopped changing."""
        screens = [None]

        def is_shown():
            screens.append(self.tmux("capture-pane", "-p"))
            return screens[-1] == screens[-2] and all(re.search(it, screens[-1], re.MULTILINE) for it in patterns)

        try:
            wait_for(is_shown, "the screen")
        except TimeoutError:
            self.test.fail(f"{patterns} not in\n{screens[-1]}")
        return screens[-1]

    def assert_restored(self, status=0):
        screen = self.shows(r"^status \d+")
        self.test.assertRegex(screen, rf"(?s)the earlier screen\n.*same modes\nstatus {status}\n")
        modes = self.tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}")
        self.test.assertEqual(modes, "0 1 0\n")
        return self.tmux("capture-pane", "-p", "-J")


class Top(unittest.TestCase):
    def serve(self, store, *arguments, port=None):
        self.port = port or free_ports(1)[0]
        command = [GAPWATCH, "serve", store, "--listen", str(self.port), *arguments]
        self.server = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
        self.addCleanup(stop, self.server)
        wait_for(lambda: is_listening(self.port), "the server")
        return f"http://127.0.0.1:{self.port}"

    def test_the_figures_are_those_of_the_records_at_any_size(self):
        store, printed = stored_and_printed(RECORDING)
        url, summary = self.serve(store), printed.summary
        terminal = Terminal(self, url)
        counts = []
        for columns, rows in ((80, 24), (200, 60), (120, 40), (80, 24)):
            terminal.resize(columns, rows)
            screen = terminal.shows(rf"\A.{{{columns - 6}}}ended$", rf"\A(.*\n){{{rows - 1}}} q quit")
            self.assertIn(summary["source"], screen)
            self.assertRegex(screen, rf"LOSS {summary['events_lost']:,} events \(.*\) lost in {summary['gaps']} gaps")
            self.assertIn(f"{summary['events']:,} events read", screen)
            for cpu in (0, 1):
                has_lost = any(gap["cpu"] == cpu for gap in printed.of("gap"))
                loss = rf"[\d.]+k? ·*{BLOCKS}.* [\d.]+%" if has_lost else "0 ·+ +0%"
                self.assertRegex(screen, rf"(?m)^ +{cpu} +[\d.]+k? .*{BLOCKS}.* {loss}$")
            self.assertIn(printed.of("alert")[-1]["message"][:40], screen)
            counts.append(len(THREAD.findall(screen)))
        self.assertTrue(3 <= counts[0] == counts[3] < counts[2] <= counts[1], counts)

        rows = THREAD.findall(screen)
        estimates = [nanoseconds(row[4]) for row in rows]
        self.assertEqual(estimates, sorted(estimates, reverse=True))
        for tid, comm, _, *figures in rows:
            records = [it for it in printed.of("thread") if it["tid"] == int(tid)]
            wanted = [sum(it["cpu_ns"][name] for it in records) for name in ("min", "estimate", "max")]
            self.assertEqual(comm.strip(), records[-1]["comm"])
            self.assertEqual(figures[1].startswith("~"), wanted[0] < wanted[2])
            for words, exact in zip(figures, wanted):
                self.assertAlmostEqual(nanoseconds(words), exact, delta=exact / 190)

        for size in ((1, 1), (300, 3), (40, 12), (39, 50)):
            terminal.resize(*size)
        terminal.shows("too small")
        terminal.resize(80, 24).shows(r"^ q quit")
        self.assertIn(summary["advice"]["recipe"], terminal.press("r").assert_restored())

    def test_keys_open_and_scroll_each_list(self):
        store, printed = stored_and_printed(RECORDING, ROOT / "tests/fuzz/pool")
        url = self.serve(store)
        kernel = stored_and_printed(RECORDING)[1]
        (other,) = {it["source"] for it in printed.of("summary")} - {kernel.summary["source"]}
        terminal = Terminal(self, f"{url}/#anything", "--source", kernel.summary["source"], size=(80, 16))
        terminal.shows("EVENTS/s", "AT LEAST", "RAISED", "source . of 2")
        first = THREAD.findall(terminal.press("t").shows(r" 1-\d+ of"))
        self.assertEqual(THREAD.findall(terminal.press("Down").shows(r" 2-\d+ of"))[:-1], first[1:])
        terminal.press("End").shows(r"-(\d+) of \1$")
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/api/alerts") as reply:
            alerts = [it for it in json.load(reply)["alerts"] if it["source"] == kernel.summary["source"]]
        screen = terminal.resize(80, 60).press("a").shows(r"\A(?![\s\S]*AT LEAST)[\s\S]*RAISED", r"\A(.*\n){59} q")
        self.assertIn("".join(alerts[0]["message"].split()), "".join(screen.split()))
        terminal.press("?").shows("KEYS AND SIGNS")
        terminal.press("Escape").shows("EVENTS/s", "AT LEAST")
        terminal.press("Right").shows(re.escape(other), "No threads")
        terminal.press("-").shows("last 10 s")
        terminal.press("p").shows("PAUSED")
        terminal.press("C-c").assert_restored()

    def test_of_many_cpus_those_that_lose_most_are_shown(self):
        trace = scratch() / "trace"
        subprocess.run([ROOT / "build-test/tests/synthesize", trace, "16", "200", "200000"], check=True)
        store, printed = stored_and_printed(trace, records="gap")
        lost = collections.Counter()
        for gap in printed.of("gap"):
            lost[gap["cpu"]] += gap["events_lost"] or 0
        terminal = Terminal(self, self.serve(store))
        screen = terminal.shows("more CPUs", "AT LEAST", "RAISED")
        shown = [lost[int(cpu)] for cpu in CPU.findall(screen)]
        self.assertGreater(shown[0], 0)
        self.assertEqual(shown, sorted((lost[cpu] for cpu in range(16)), reverse=True)[: len(shown)])
        self.assertIn(f"and {16 - len(shown)} more CPUs", screen)
        screen = terminal.resize(100, 60).press("c").shows("^  15 ")
        self.assertEqual(CPU.findall(screen), [str(cpu) for cpu in range(16)])

    def test_a_name_cannot_act_on_the_terminal(self):
        url = self.serve(stored_and_printed(renamed(b"\x1b[2J\x1b]2;x\a", "日本語%n\u202e".encode()))[0])
        terminal = Terminal(self, url, size=(100, 50))
        terminal.shows(r"\\x1b\[2J\\x1b\]2;… ", r"^[ \d]{8}日本語%n\\u202e  [ ~\d.]{6} ")
        self.assertNotEqual(terminal.tmux("display", "-p", "#{pane_title}"), "x\n")
        plain = Terminal(self, url, size=(100, 50), LC_ALL="C", NO_COLOR="1")
        self.assertTrue(plain.shows(r"\?\?\?%n", "#").isascii())
        self.assertNotRegex(plain.tmux("capture-pane", "-p", "-e"), r"\x1b\[3[1-6]m")
        for each, number in ((terminal, signal.SIGTERM), (plain, signal.SIGHUP)):
            os.kill(each.pid, number)
            each.assert_restored()

    def test_it_says_when_it_is_stale_and_recovers(self):
        store, _ = stored_and_printed(RECORDING)
        terminal = Terminal(self, self.serve(store))
        terminal.shows("AT LEAST")
        stop(self.server)
        terminal.shows("DISCONNECTED", "STALE .*as of", "refused", "hackbench")
        self.serve(store, port=self.port)
        self.assertNotIn("STALE", terminal.shows("ended$"))
        self.server.send_signal(signal.SIGSTOP)
        terminal.press("?").shows("KEYS AND SIGNS", "STALE .*", "slow")
        terminal.press("q").assert_restored()

    def test_a_session_whose_watch_has_stopped_is_not_shown_as_live(self):
        store = scratch() / "store"
        watch = Watch(self, "--store", store, shutil.copytree(RECORDING, scratch() / "trace")).await_notice("watching")
        terminal = Terminal(self, self.serve(store))
        terminal.shows("live$", "AT LEAST")
        watch.process.kill()
        terminal.shows("NOT WATCHED", "OLD loss since .* is unknown")

    def test_it_ends_with_its_terminal(self):
        url = self.serve(stored_and_printed(RECORDING)[0])
        terminal = Terminal(self, url, "--source", "not/yet", ASAN_OPTIONS="detect_leaks=0")
        terminal.shows("WAITING for not/yet")
        process = os.pidfd_open(terminal.pid)
        self.addCleanup(os.close, process)
        terminal.tmux("kill-server")
        self.assertTrue(select.select([process], [], [], 60)[0])

    def test_a_token_is_sent_and_a_bad_start_is_explained(self):
        token = scratch() / "token"
        token.write_text("a-token-of-some-length\r\n")
        url = self.serve(stored_and_printed(RECORDING)[0], "--token-file", token)
        Terminal(self, self.port, "--token-file", token).shows("hackbench")
        Terminal(self, f"localhost:{self.port}", GAPWATCH_TOKEN="a-token-of-some-length").shows("hackbench")
        with socket.socket() as closed:
            closed.bind(("127.0.0.1", 0))
            for arguments, environment, cause in (
                ([url], {}, "--token-file"),
                ([closed.getsockname()[1]], {}, "refused"),
                ([f"{url}/elsewhere", "--token-file", token], {}, "nothing at this path"),
                ([url, "--token-file", token], {"TERM": "dumb"}, "cannot draw"),
            ):
                self.assertIn(cause, Terminal(self, *arguments, **environment).assert_restored(2))
        for arguments, cause in (
            ([url], "needs a terminal"),
            ([f"net://127.0.0.1:{self.port}"], "--listen"),
            (["night.db"], "gapwatch serve"),
            (["file:///dev/null"], "http://"),
            ([url, "--refresh", "1ms"], "less than"),
        ):
            output = gapwatch("top", *arguments)
            self.assertEqual((output.status, output.text), (2, ""))
            self.assertIn(cause, output.stderr)


class Live(LiveTest):
    def test_an_overflow_appears_while_it_watches(self):
        self.start_daemons()
        (port,) = free_ports(1)
        watch = Watch(self, self.box.url, "--model", MODEL, "--listen", port).await_notice("serving")
        terminal = Terminal(self, port, "--last", "1h")
        terminal.shows("WAITING for a session", "No alerts")
        self.box.create_session("night", SMALL)
        self.await_viewers(1)
        self.burst()
        terminal.shows("/night .* live$", r"^ +LOSS [\d,]+ events", rf"^ +\d+ .*{BLOCKS}.*%$")
        terminal.shows(r"^\d\d:\d\d:\d\d .* lost")
        self.box.destroy("night")
        watch.await_record("summary")
        lost = watch.summary["events_lost"]
        terminal.shows("ended$", f"LOSS {lost:,} events", f"{watch.summary['events']:,} events read")
        terminal.press("q").assert_restored()
