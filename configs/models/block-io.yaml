# Block I/O requests, from when the kernel hands one to its driver until it is complete, with any retries.
#
#   lttng enable-event -k block_rq_issue,block_rq_complete
#
# The time in the scheduler's queue is left out, because requests merge there and change their sector. So are flushes,
# which have no sector.
name: block_io
key: [dev, sector]
states: [in_flight, complete]
final: [complete]
transitions:
  - {event: block_rq_issue, when: nr_sector > 0, from: any, to: in_flight}
  - {event: block_rq_complete, when: nr_sector > 0, from: in_flight, to: complete}
