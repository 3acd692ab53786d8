"""What a host costs on the bus and in the collector. Real publishers watch real sessions, and then what they sent is
replayed under many store ids, so that the collector's own idle cost does not count for each host."""

import argparse
import os
import time
from pathlib import Path

from inputs import GAPWATCH
from nats import Cluster
from sandbox import ROOT, Process, Sandbox, finish_pool, stop, wait_for

Messages = list[tuple[str, bytes]]
# The channel, and the publisher's options. Every session traces the same pool.
KINDS: dict[str, tuple[str, str, list[str]]] = {
    "idle": ("--subbuf-size=1M", "none:*", []),
    "busy": ("--subbuf-size=1M --num-subbuf=8", "pool:job_*", []),
    "losing": ("--subbuf-size=4k --num-subbuf=2", "pool:job_*", []),
    "timeline": ("--subbuf-size=1M --num-subbuf=8", "pool:job_*", ["--publish-timeline=*"]),
}


def cpu_seconds(*processes: Process) -> float:
    rows = [Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split() for process in processes]
    return sum(int(row[11]) + int(row[12]) for row in rows) / os.sysconf("SC_CLK_TCK")


def peak_mib(process: Process) -> float:
    return int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def record(box: Sandbox, seconds: int) -> tuple[Messages, float]:
    """Returns what one host of each kind sent, and in how many seconds."""
    bus = Cluster(box, 1).start()
    box.start_relay()
    box.start_session_daemon()
    urls = {kind: box.create_session(kind, channel, 1_000_000, events) for kind, (channel, events, _) in KINDS.items()}
    with open(os.devnull, "w") as nowhere:
        for kind, url in urls.items():
            options = [f"--store={box.folder}/{kind}.db", f"--publish={bus.url}", f"--host-name={kind}"]
            model = ROOT / "configs/models/worker-pool.yaml"
            command: list[str | Path] = [GAPWATCH, "watch", url, "--model", model, *options, *KINDS[kind][2]]
            box.start(command, stdout=nowhere, stderr=nowhere)
    begin = time.monotonic()
    events = finish_pool(box.start_pool(2, seconds, 2000, 1000))
    elapsed = time.monotonic() - begin
    print(f"The pool emits {events / elapsed:,.0f} events a second, in one burst a second, for {elapsed:.0f} s.")
    with bus.connect() as client:
        return client.messages(), elapsed


def replay(messages: Messages, hosts: int, seconds: float) -> str:
    with Sandbox() as box:
        cluster = Cluster(box, 3).start()
        store = box.folder / "fleet.db"
        with open(os.devnull, "w") as nowhere:
            collector = box.start([GAPWATCH, "collect", cluster.url, "--store", store], stdout=nowhere, stderr=nowhere)
        wait_for(lambda: cluster.stream()["state"]["consumer_count"], "the collector")
        servers = list(cluster.servers.values())
        before = cpu_seconds(*servers), cpu_seconds(collector)
        with cluster.connect() as client:
            (name,) = client.request("$JS.API.CONSUMER.NAMES.GAPWATCH")["consumers"]
            for subject, body in messages:
                for first in range(0, hosts, 100):
                    origins = range(first + 1, min(first + 100, hosts) + 1)
                    for origin in origins:
                        header = f"Nats-Msg-Id: {origin:016x}-{body[16:32].hex()}" if any(body[16:24]) else ""
                        client.send(subject, body[:8] + origin.to_bytes(8, "big") + body[16:], header)
                    assert all("seq" in client.receive() for _ in origins)

            def is_collected() -> bool:
                time.sleep(0.2)
                consumer = client.request(f"$JS.API.CONSUMER.INFO.GAPWATCH.{name}")
                return bool(consumer["ack_floor"]["stream_seq"] == hosts * len(messages))

            wait_for(is_collected, "the collector to catch up", 600)
        bus_cpu, our_cpu = cpu_seconds(*servers) - before[0], cpu_seconds(collector) - before[1]
        held, peak = cluster.stream()["state"]["bytes"], peak_mib(collector)
        stop(collector)
        share = hosts * seconds
        return (
            f"{len(messages) / seconds:10.2f}{held / share:10.0f}{1e6 * bus_cpu / share:12.1f}"
            f"{1e6 * our_cpu / share:12.1f}{our_cpu / bus_cpu:7.2f}{store.stat().st_size / share:10.0f}"
            f"{peak:6.0f}{hosts:7}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--messages", type=int, default=20_000, help="how many to replay of each kind of host")
    arguments = parser.parse_args()
    with Sandbox() as box:
        messages, seconds = record(box, arguments.seconds)
    print("Per host and second. CPU is in microseconds; that of the bus is of its three servers together.")
    print("host        messages bus bytes     bus CPU   collector  ratio  to store   MiB  hosts")
    for kind in KINDS:
        own = [message for message in messages if message[0].endswith(f".{kind}")]
        hosts = min(arguments.messages // len(own), (64 << 20) // sum(len(body) for _, body in own))
        print(f"{kind:<10}{replay(own, max(hosts, 1), seconds)}", flush=True)


if __name__ == "__main__":
    main()
