"""Scores the `syscall` model of a lossy recording against what is certain in its lossless twin."""

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

FIGURES = ("syscall_right", "syscall_calibration")
BINS = 10


class Stay(NamedTuple):
    begin_ns: int
    end_ns: int
    state: str
    call: str | None


def intervals(lines: Iterable[str], certainty: str) -> Iterator[dict[str, Any]]:
    marks = ('{"type":"interval"', '"model":"syscall"', f'"certainty":"{certainty}"')
    return (json.loads(line) for line in lines if all(mark in line for mark in marks))


def overlap(truth: list[Stay], guess: dict[str, Any]) -> tuple[int, int]:
    """The time of the guess for which the truth is known, and that in which it is right. It need not name the call."""
    known = right = 0
    for at in range(max(bisect_right(truth, guess["begin_ns"], key=lambda stay: stay.begin_ns) - 1, 0), len(truth)):
        stay = truth[at]
        if stay.begin_ns >= guess["end_ns"]:
            break
        shared = max(min(stay.end_ns, guess["end_ns"]) - max(stay.begin_ns, guess["begin_ns"]), 0)
        known += shared
        right += shared * (stay.state == guess["state"] and guess.get("syscall") in (None, stay.call))
    return known, right


def measure(lossy: Iterable[str], full: Iterable[str]) -> dict[str, float | None]:
    """The share of inferred time that is right, and the mean distance between that and the stated confidence."""
    truth: dict[int, list[Stay]] = defaultdict(list)
    for row in intervals(full, "certain"):
        truth[row["tid"]].append(Stay(row["begin_ns"], row["end_ns"], row["state"], row.get("syscall")))
    total = total_right = 0
    excess = [0.0] * BINS
    for guess in intervals(lossy, "inferred"):
        known, right = overlap(truth[guess["tid"]], guess)
        total += known
        total_right += right
        excess[int(guess["confidence"] * BINS)] += guess["confidence"] * known - right
    if not total:
        return dict.fromkeys(FIGURES)
    return {"syscall_right": total_right / total, "syscall_calibration": sum(abs(part) for part in excess) / total}
