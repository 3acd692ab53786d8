"""What a second user of the machine gets from gapwatch's files and ports."""

import contextlib
import os
import re
import stat
import subprocess
import unittest
import urllib.parse
from pathlib import Path

from browser import Browser
from daemon_case import LARGE, DaemonTest, Record
from harness import RECORDING, gapwatch, scratch
from sandbox import NOBODY, Sandbox, children, wait_for
from web_case import Server, stored_recording

# In the owner's group, which LTTng's own files are open to.
STRANGER = {"user": NOBODY - 1, "group": NOBODY, "extra_groups": []}
GET = 'exec 3<>/dev/tcp/127.0.0.1/$0 && printf "GET %s HTTP/1.0\r\nHost: localhost\r\n%b\r\n" "$1" "$2" >&3 && cat <&3'
PRIVATE_PATHS = "/ /api/sources /api/threads /api/rows /api/records /api/alerts /api/advice /api/events".split()


def get(user, port, path, header=""):
    """The status and the whole answer."""
    done = subprocess.run(["bash", "-c", GET, str(port), path, header], capture_output=True, timeout=60, **user)
    return int(done.stdout.split()[1]), done.stdout.decode()


def listeners(process):
    """The TCP ports and the paths of sockets that a process and its children listen on."""
    links = set()
    for pid in (process.pid, *children(process)):
        for fd in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.add(os.readlink(fd))

    def rows(table):
        return [row.split() for row in Path(f"/proc/net/{table}").read_text().splitlines()[1:]]

    ports = [row for row in rows("tcp") + rows("tcp6") if row[3] == "0A" and f"socket:[{row[9]}]" in links]
    paths = [row for row in rows("unix") if row[3] == "00010000" and f"socket:[{row[6]}]" in links]
    return [int(row[1].split(":")[1], 16) for row in ports] + [row[-1] for row in paths]


def link_of(stderr):
    return re.search(r"serving (\S+)", stderr)[1]


class Files(unittest.TestCase):
    def test_all_that_it_writes_is_private_whatever_the_umask(self):
        folder = scratch()
        for arguments in (
            ["analyze", "--store=store", "--output=log", "--output-records=all", RECORDING],
            ["export", "store", "--format=perfetto", "--output=exported.pftrace"],
            ["export", "store", "--format=csv", "--output=exported.csv"],
            ["repair", RECORDING, "--output=repaired"],
        ):
            done = gapwatch(*arguments, cwd=folder, umask=0)
            self.assertLess(done.status, 2, done.stderr)
        modes = {str(path.relative_to(folder)): stat.S_IMODE(path.stat().st_mode) for path in folder.rglob("*")}
        self.assertLessEqual({"store", "log", "exported.pftrace", "exported.csv", "repaired/metadata"}, set(modes))
        self.assertEqual({name: oct(mode) for name, mode in modes.items() if mode & 0o077}, {})


class Link(unittest.TestCase):
    def test_the_page_works_for_someone_who_has_only_the_link(self):
        server = Server(self.addCleanup, stored_recording()[0])
        link = link_of(next(server.box.folder.glob("*.log")).read_text())
        through_proxy = {"X-Forwarded-For": "192.0.2.1"}
        self.assertEqual(server.fetch("/api/sources", through_proxy)[0], 401)
        with Sandbox() as box, Browser(box) as browser:
            browser.devtools("Network.enable")
            browser.devtools("Network.setExtraHTTPHeaders", headers=through_proxy)
            browser.open(link)
            browser.await_text("body", "swapper")
            browser.click('a[href*="view=timeline"]')
            browser.await_drawing()
            self.assertEqual(browser.errors(), [])


@unittest.skipUnless(os.geteuid() == 0, "only root can act as a second user")
class SecondUser(DaemonTest):
    def setUp(self):
        super().setUp()
        self.session_daemon = self.box.start_session_daemon()
        self.box.folder.chmod(0o755)

    def assert_files_are_private(self, *patterns):
        """Each pattern has a match, and the stranger can open no file that any has."""
        found = [[path for path in self.box.folder.glob(pattern) if path.is_file()] for pattern in patterns]
        self.assertTrue(all(found), found)
        script = 'for file; do if head -c1 "$file" >/dev/null 2>&1; then echo "$file"; fi; done'
        files = [self.model, *(path for paths in found for path in paths)]
        readable = subprocess.check_output(["sh", "-c", script, "-", *files], text=True, **STRANGER)
        self.assertEqual(readable.splitlines(), [str(self.model)])

    def assert_page_is_private(self, process, said):
        link = urllib.parse.urlsplit(link_of(said))
        self.assertEqual(listeners(process), [link.port])
        wait_for(lambda: "job" in get(self.box.user, link.port, "/api/rates")[1], "the owner to see the trace")
        for path in PRIVATE_PATHS:
            self.assertEqual(get(STRANGER, link.port, path)[0], 401, path)
            self.assertEqual(get(STRANGER, link.port, f"{path}?token={'0' * 48}")[0], 401, path)
        for path in ("/metrics", "/healthz"):
            status, text = get(STRANGER, link.port, path)
            self.assertEqual(status, 200, path)
            self.assertNotIn("worker-pool", text)
        bearer = f"Authorization: Bearer {link.query.removeprefix('token=')}\\r\\n"
        for request in ([f"/?{link.query}"], [f"/api/sources?{link.query}"], ["/api/sources", bearer]):
            self.assertEqual(get(STRANGER, link.port, *request)[0], 200, request)

    def test_record_watch_and_serve_give_a_stranger_nothing(self):
        outputs = ("--store=store", "--output=log", "--output-records=all", "--output-max-size=64k")
        (self.box.folder / "kept").mkdir(0o777)
        os.chown(self.box.folder / "kept", NOBODY, NOBODY)
        for options, trace in (([], "gapwatch-record-*/**/*"), (["--trace-dir=kept"], "kept/**/*")):
            run = self.launch("--no-kernel", "--model", self.model, *outputs, *options, kind=Record, umask=0)
            run.await_notice("recording the session")
            self.work(700)
            wait_for(lambda: list(self.box.folder.glob("log.*")) and run.of("source"), "the log to be rotated")
            self.assertEqual(listeners(run.process), [])
            self.assert_files_are_private(trace, "store", "store-wal", "store-shm", "log", "log.*")
            run.close()

        self.box.start_relay()
        self.configure_session("s", f"--live=100000 {self.net}", LARGE)
        self.work(7)
        run = self.attach("--store=watched", "--listen", 0)
        self.assert_page_is_private(run.process, run.stderr)
        self.assert_files_are_private("watched", "watched-wal", "watched-shm")
        self.watch.close()
        log = self.box.folder / "said"
        with log.open("w") as said:
            serve = self.box.start_private(["gapwatch", "serve", "watched", "--listen=0"], stderr=said, umask=0)
        wait_for(log.read_text, "the link")
        self.assert_page_is_private(serve, log.read_text())
        self.assert_files_are_private("watched*")
