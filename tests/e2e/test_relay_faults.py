"""What a real relay will not do on demand, from a scripted one."""

import collections
import itertools
import struct
import unittest

import replay
from ctf2 import as_ctf2
from harness import RECORDING, analyze, gapwatch


def on_nth(wanted, nth, change):
    count = itertools.count(1)
    return lambda command, reply: change(reply) if command == wanted and next(count) == nth else reply


class RelayFaults(unittest.TestCase):
    def watch(self, trace=RECORDING, kind=replay.Replay, **options):
        relay = kind(trace, **options)
        self.addCleanup(relay.close)
        return gapwatch("watch", "--json", "--until-end", relay.url)

    def assert_whole(self, run):
        self.assertEqual((run.status, run.totals), (1, analyze(RECORDING).totals), run.stderr)

    def test_replies_can_be_cut_anywhere(self):
        self.assert_whole(self.watch(piece=7))

    def test_an_attach_can_send_more_streams_than_it_counts(self):
        self.assert_whole(self.watch(edit=on_nth(replay.ATTACH, 1, lambda reply: struct.pack(">2I", 1, 2) + reply[8:])))

    def test_a_relay_of_2_14_can_send_a_stream_that_appears_after_it_has_counted_the_new_ones(self):
        held_back = []

        def edit(command, reply):
            if command == replay.ATTACH:
                held_back.extend((reply[-2 * replay.STREAM.size :], b""))
                return struct.pack(">2I", replay.OK, 1) + reply[8 : -2 * replay.STREAM.size]
            if command == replay.NEW_STREAMS and reply[3] != replay.NEW_STREAMS_ERROR and held_back:
                streams = held_back.pop()
                return struct.pack(">2I", replay.OK, bool(streams)) + streams
            return reply

        self.assert_whole(self.watch(edit=edit))

    def test_a_stream_that_is_hung_up_unread_is_a_gap_unless_the_relay_had_nothing(self):
        for afterwards, causes in ((replay.HUP, ["detached"]), (replay.INDEX_ERROR, [])):

            class Closing(replay.Replay):
                statuses = collections.defaultdict(lambda: [afterwards, replay.HUP, replay.RETRY])

                def next_index(self, stream):
                    self.left[stream].clear()
                    return struct.pack(">56x2I", self.statuses[stream].pop(), 0)

            self.assertEqual([gap["cause"] for gap in self.watch(kind=Closing).gaps], causes)

    def test_a_packet_that_is_not_ready_is_asked_for_again(self):
        self.assert_whole(
            self.watch(edit=on_nth(replay.GET_PACKET, 3, lambda _: struct.pack(">3I", replay.RETRY, 0, 0)))
        )

    def test_a_packet_that_cannot_be_read_is_a_gap(self):
        run = self.watch(edit=on_nth(replay.GET_PACKET, 5, lambda _: struct.pack(">3I", 3, 0, 0)))
        self.assertEqual((run.status, run.summary["packets_lost"], run.summary["unexplained"]), (2, 1, 0))
        self.assertIn("the relay cannot read it", run.stderr)

    def test_a_damaged_packet_is_a_gap_and_reading_goes_on(self):
        run = self.watch(edit=on_nth(replay.GET_PACKET, 5, lambda reply: reply[:12] + b"junk" + reply[16:]))
        whole = analyze(RECORDING)
        self.assertEqual([gap["packets_lost"] for gap in run.gaps if gap["cause"] == "undecodable"], [1])
        self.assertEqual((run.status, run.summary["end_ns"]), (2, whole.summary["end_ns"]))
        self.assertEqual((run.summary["events_lost"], run.summary["unexplained"]), (whole.summary["events_lost"], 0))

    def test_a_relay_of_2_15_lists_its_ctf_2_sessions_with_names_of_variable_length(self):
        announced = []

        def edit(command, reply):
            if command == replay.CONNECT:
                announced.append(struct.unpack(">8x2I4x", reply))
            listed = struct.pack(">IQ6I", 1, 1, 1000, 0, 2, 4, 3, 1) + b"hostnew"
            return listed if command == replay.LIST else reply

        run = self.watch(as_ctf2(RECORDING), edit=edit, piece=2001)
        self.assert_whole(run)
        self.assertEqual((run.summary["source"], set(announced)), ("host/new", {(2, 15)}))

    def test_a_relay_of_2_4_can_hold_a_packet_back_for_metadata(self):
        commands = []

        def edit(command, reply):
            commands.append(command)
            if command == replay.GET_PACKET and commands.count(command) % 5 == 0:
                return struct.pack(">3I", 3, 0, 1)  # New metadata must be fetched first.
            return reply[:12] + struct.pack(">2I", 4, 1) if command == replay.CONNECT else reply

        self.assert_whole(self.watch(edit=edit))

    def test_a_packet_waits_for_metadata_that_the_relay_does_not_have_yet(self):
        class Late(replay.Replay):
            requests = itertools.count()

            def answer(self, command, request):
                is_early = command == replay.GET_METADATA and next(self.requests) < 4
                return struct.pack(">QI", 0, replay.NO_NEW_METADATA) if is_early else super().answer(command, request)

        self.assert_whole(self.watch(kind=Late))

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
