"""The demo. scripts/demo builds what it needs and runs it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

from own_daemon import install
from sandbox import ROOT, Sandbox, finish_pool, free_ports, is_listening, wait_for

GAPWATCH = "build/gapwatch"
MODEL = "configs/models/worker-pool.yaml"
RECORDING = "recordings/hackbench"
RECIPE = """\
  sudo apt-get install lttng-tools lttng-modules-dkms linux-headers-$(uname -r)
  sudo lttng create watched --live=200000
  sudo lttng enable-channel -k sched --subbuf-size=1M --num-subbuf=8 --tracefile-size=16M --tracefile-count=4
  sudo lttng enable-event -k -c sched sched_switch,sched_waking,sched_wakeup,sched_wakeup_new,'sched_process_*'
  sudo lttng start
  build/gapwatch watch net://localhost
  sudo lttng destroy watched

The --tracefile options bound the relay's files, here to 64 MiB per CPU."""


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}", flush=True)


def watch_worker_pool(sandbox: Sandbox, store: Path, port: int) -> None:
    heading("1. Four workers burst into trace buffers that are far too small. A flight recorder has what they lose.")
    sandbox.start_relay()
    sandbox.start_session_daemon()
    url = sandbox.create_session("demo", "--subbuf-size=4k --num-subbuf=4 --tracefile-size=16M --tracefile-count=2")
    install(sandbox, ROOT / GAPWATCH, ROOT / MODEL)
    log = sandbox.folder / "records.jsonl"
    options = ["--until-end", "--recover", "all", "--listen", str(port), "--store", str(store)]
    print("$", GAPWATCH, "watch", *options, "--model", MODEL, url, flush=True)
    # It runs as the sandbox's user, and so reaches that session daemon and no other.
    options += ["--tracing-group=gapwatch-none", "--output", str(log), "--output-records", "summary"]
    watch = sandbox.start_private(
        [sandbox.folder / "gapwatch", "watch", *options, "--model", sandbox.folder / Path(MODEL).name, url],
        stdout=None,
        stderr=None,
    )
    wait_for(lambda: "[active snapshot]" in sandbox.lttng("list") or watch.poll() is not None, "the flight recorder")
    emitted = finish_pool(sandbox.start_pool(workers=4, bursts=8, jobs=3000, pause_ms=400))
    sandbox.lttng("destroy", "demo")
    if watch.wait(60) > 1:
        sys.exit("The demo's watch failed.")
    summary = json.loads(log.read_text())
    read, back = summary["events"], summary["events_recovered"]
    print(f"The workers emitted {emitted:,} events. gapwatch read {read:,} and got back {back:,}: {read + back:,}.")


def analyze_recording(store: Path) -> None:
    heading("2. A real kernel recording that overflowed under hackbench. With no recorder, what it lost is inferred.")
    command = [GAPWATCH, "analyze", "--verbose", "--store", str(store), RECORDING]
    print("$", *command, flush=True)
    if subprocess.run(command, cwd=ROOT).returncode > 1:
        sys.exit("The demo's analysis failed.")


def show_page(sandbox: Sandbox, store: Path, port: int) -> None:
    heading("3. Both are on the web page.")
    command = [GAPWATCH, "serve", str(store), "--listen", str(port)]
    print("$", *command, flush=True)
    server = sandbox.start(command)
    wait_for(lambda: is_listening(port) or server.poll() is not None, "the page")
    if server.returncode is not None:
        sys.exit("The demo's page failed.")
    if sys.stdin.isatty() and sys.stdout.isatty():
        print("Open the link above in a browser. Press Enter when you have seen it.", flush=True)
        sys.stdin.readline()
    else:
        print(f"In a terminal, the demo waits here while you look at http://127.0.0.1:{port}/", flush=True)


def main() -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with Sandbox() as sandbox:
            store, (port,) = sandbox.folder / "demo.db", free_ports(1)
            watch_worker_pool(sandbox, store, port)
            analyze_recording(store)
            show_page(sandbox, store, port)
    except KeyboardInterrupt:
        print("\nInterrupted. The demo's daemons and files are gone.", file=sys.stderr)
        return 130
    except (RuntimeError, OSError, subprocess.SubprocessError) as error:
        print(f"The demo cannot go on: {error}", file=sys.stderr)
        return 2
    heading("4. To watch your own kernel (Ctrl-C stops the watch):")
    print(RECIPE)
    return 0


if __name__ == "__main__":
    sys.exit(main())
