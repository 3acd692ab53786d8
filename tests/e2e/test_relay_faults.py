"""What a real relay will not do on demand, from a scripted one."""

import itertools
import struct
import unittest

import replay
from harness import RECORDING, analyze, gapwatch


def on_nth(wanted, nth, change):
    count = itertools.count(1)
    return lambda command, reply: change(reply) if command == wanted and next(count) == nth else reply


class RelayFaults(unittest.TestCase):
    def watch(self, **options):
        relay = replay.Replay(RECORDING, **options)
        self.addCleanup(relay.close)
        return gapwatch("watch", "--json", "--until-end", relay.url)

    def assert_whole(self, run):
        self.assertEqual((run.status, run.totals), (1, analyze(RECORDING).totals), run.stderr)

    def test_replies_can_be_cut_anywhere(self):
        self.assert_whole(self.watch(piece=7))

    def test_an_attach_can_send_more_streams_than_it_counts(self):
        self.assert_whole(self.watch(edit=on_nth(replay.ATTACH, 1, lambda reply: struct.pack(">2I", 1, 2) + reply[8:])))

    def test_a_packet_that_is_not_ready_is_asked_for_again(self):
        self.assert_whole(
            self.watch(edit=on_nth(replay.GET_PACKET, 3, lambda _: struct.pack(">3I", replay.RETRY, 0, 0)))
        )

    def test_a_packet_that_cannot_be_read_is_a_gap(self):
        run = self.watch(edit=on_nth(replay.GET_PACKET, 5, lambda _: struct.pack(">3I", 3, 0, 0)))
        self.assertEqual((run.status, run.summary["packets_lost"], run.summary["unexplained"]), (2, 1, 0))
        self.assertIn("the relay cannot read it", run.stderr)

    def test_a_huge_length_is_refused_before_it_is_waited_for(self):
        run = self.watch(edit=on_nth(replay.GET_PACKET, 5, lambda _: struct.pack(">3I", 1, 1 << 31, 0)))
        self.assertIn("detached", {gap["cause"] for gap in run.gaps})
        self.assertIn("it announced a reply of size 2147483648", run.stderr)
        self.assertGreater(run.summary["events"], 0)

    def test_another_protocol_is_named(self):
        relay = replay.Replay(RECORDING, edit=lambda *_: b"HTTP/1.1 400 Bad Request\r\n\r\n")
        self.addCleanup(relay.close)
        run = gapwatch("list", relay.url)
        self.assertEqual(run.status, 2)
        self.assertIn("does not answer in version 2 of the live protocol", run.stderr)
