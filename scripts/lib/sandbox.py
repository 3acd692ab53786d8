"""A private LTTng session daemon and relay on loopback, which touch no other LTTng on the machine."""

import contextlib
import ctypes
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
# Recordings with ground truth, their scorer, and a guest with the kernel tracer. They are optional.
SHARED = Path(os.environ.get("GAPWATCH_SHARED", ROOT.parent / "shared"))
NOBODY = 65534
PR_SET_PDEATHSIG = 1

# gapwatch would otherwise look for the machine's own session daemon.
os.environ["GAPWATCH_NO_SESSIOND"] = "1"

Process = subprocess.Popen[str]


def wait_for(condition: Callable[[], object], what: str, seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)


def claim_port(port: int) -> bool:
    """Whether the port is free, and unclaimed by every user of this module. The claim lasts until exit."""
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0gapwatch-port-{port}")
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        claim.close()
        return False
    claim.detach()
    return True


def free_ports(count: int) -> list[int]:
    """They lie below the range of outgoing connections, any of which could take one before its server has."""
    return list(itertools.islice(filter(claim_port, iter(lambda: random.randrange(20_000, 32_000), 0)), count))


def is_listening(port: int) -> bool:
    with open("/proc/net/tcp") as table:
        return any(row.split()[1].endswith(f":{port:04X}") and row.split()[3] == "0A" for row in table)


def children(process: Process) -> list[int]:
    """The ids of the processes that any of its threads has started."""
    found: list[int] = []
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # The thread has just ended.
            found += map(int, (task / "children").read_text().split())
    return found


def stop(process: Process) -> None:
    """Ends a process that was started in a session of its own, and its children."""
    if process.poll() is None:
        # In this order: SIGCONT cancels the stop that LeakSanitizer waits for at exit, and it then waits for ever.
        process.send_signal(signal.SIGCONT)
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    for pipe in (process.stdin, process.stdout):
        if pipe:
            pipe.close()


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGTERM)


class Sandbox:
    """Everything it starts is ended, and its folder removed, when the `with` block is left."""

    def __init__(self) -> None:
        # Not in TMPDIR: a socket's path must be short, and within reach of an unprivileged user.
        self.folder = Path(tempfile.mkdtemp(prefix="gapwatch-", dir="/tmp"))
        self.traces = self.folder / "traces"
        self.control_port, self.data_port, self.live_port = free_ports(3)
        self.url = f"net://127.0.0.1:{self.live_port}"
        self.processes: list[Process] = []
        # Root's session daemon would be the machine's own.
        self.user: dict[str, Any] = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        if self.user:
            os.chown(self.folder, NOBODY, NOBODY)
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "LTTNG_HOME": str(self.folder),
            "LTTNG_UST_REGISTER_TIMEOUT": "30000",
            "LC_ALL": "C",
        }

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
        for process in reversed(self.processes):
            stop(process)
        shutil.rmtree(self.folder)
        signal.pthread_sigmask(signal.SIG_SETMASK, held)

    def start(self, command: Sequence[str | Path], **options: Any) -> Process:
        """Starts a program of the caller's, out of reach of the terminal's Ctrl-C."""
        options.setdefault("stdin", subprocess.DEVNULL)
        self.processes.append(
            subprocess.Popen(command, text=True, start_new_session=True, preexec_fn=end_with_parent, **options)
        )
        return self.processes[-1]

    def start_private(self, command: Sequence[str | Path], **options: Any) -> Process:
        return self.start(command, env=self.environment, cwd=self.folder, **self.user, **options)

    def start_daemon(self, command: Sequence[str], is_ready: Callable[[], bool]) -> Process:
        log = self.folder / f"{command[0]}.log"
        with log.open("w") as output:
            daemon = self.start_private(command, stdout=output, stderr=output)
        wait_for(lambda: daemon.poll() is not None or is_ready(), command[0])
        if daemon.returncode is not None:
            raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")
        return daemon

    def start_relay(self) -> Process:
        ports = {"control": self.control_port, "data": self.data_port, "live": self.live_port}
        return self.start_daemon(
            [
                "lttng-relayd",
                f"--output={self.traces}",
                *(f"--{name}-port=tcp://127.0.0.1:{port}" for name, port in ports.items()),
            ],
            lambda: all(map(is_listening, ports.values())),
        )

    def start_session_daemon(self) -> Process:
        return self.start_daemon(["lttng-sessiond", "--no-kernel"], lambda: self.try_lttng("list").returncode == 0)

    def try_lttng(self, *arguments: str, seconds: float = 120) -> subprocess.CompletedProcess[str]:
        # A member of the tracing group would otherwise be connected to root's daemon.
        return subprocess.run(
            ["lttng", "--no-sessiond", "--group=gapwatch-none", *arguments],
            env=self.environment,
            cwd=self.folder,
            capture_output=True,
            text=True,
            timeout=seconds,
            **self.user,
        )

    def lttng(self, *arguments: str) -> str:
        done = self.try_lttng(*arguments)
        if done.returncode:
            raise RuntimeError(f"lttng {' '.join(arguments)}: {done.stderr}")
        return done.stdout + done.stderr

    def create_session(
        self, name: str, channel: str, timer_us: int | None = 100_000, events: str = "pool:job_*"
    ) -> str:
        """Starts tracing the worker pool to the relay, and returns the session's URL."""
        self.lttng(
            "create",
            name,
            *([f"--live={timer_us}"] if timer_us else []),
            f"--set-url=net://127.0.0.1:{self.control_port}:{self.data_port}",
        )
        self.lttng("enable-channel", "-u", "-s", name, *channel.split(), "jobs")
        self.lttng("add-context", "-u", "-s", name, "-c", "jobs", "-t", "vtid")
        self.lttng("enable-event", "-u", "-s", name, "-c", "jobs", events)
        self.lttng("start", name)
        return f"{self.url}/host/{socket.gethostname()}/{name}"

    def destroy(self, *names: str) -> None:
        """LTTng 2.13 can wait for ever to destroy one of several live sessions."""
        for name in names:
            self.lttng("destroy", "--no-wait", name)

    def start_pool(self, workers: int, bursts: int, jobs: int, pause_ms: int, is_gated: bool = False) -> Process:
        """A gated pool is traced by the time this returns, and does nothing until `finish_pool`."""
        program = self.folder / "worker-pool"
        if not program.exists():
            shutil.copyfile(ROOT / "build/tests/worker-pool", program)
            program.chmod(0o755)
        arguments = [*map(str, (workers, bursts, jobs, pause_ms)), *["gated"] * is_gated]
        pool = self.start_private([program, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if is_gated and not (pool.stdout and pool.stdout.readline()):
            raise RuntimeError("the worker pool did not start")
        return pool


def finish_pool(pool: Process) -> int:
    """Lets a pool exit once it has done its jobs, and returns how many events it emitted."""
    return int(pool.communicate("\n", timeout=300)[0])
