# The calls of a program that is built with -finstrument-functions and run with LD_PRELOAD=liblttng-ust-cyg-profile.so.1.
#
#   lttng enable-event -u 'lttng_ust_cyg_profile:*,lttng_ust_statedump:bin_info'
#   lttng add-context -u -t vtid -t vpid
#
# A function is named by its binary and its offset there, as in server+0x1a40. For a position-independent binary,
# "addr2line -f -e server 0x1a40" gives its symbol. A call from within itself is an incoherence, so leave recursive
# functions out with -finstrument-functions-exclude-function-list.
name: function
key: [vtid, addr]
states: [running, returned]
final: [returned]
names: {event: "lttng_ust_statedump:bin_info", key: vpid, name: path, address: addr, start: baddr, size: memsz}
transitions:
  - {event: "lttng_ust_cyg_profile:func_entry", from: returned, to: running}
  - {event: "lttng_ust_cyg_profile:func_exit", from: running, to: returned}
