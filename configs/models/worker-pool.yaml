# The workers of the demo's pool (tests/workloads/worker_pool.c). docs/models.md describes this format.
name: worker
key: vtid # One instance per thread. The session needs: lttng add-context -u -t vtid
states: [idle, working, backing_off]
transitions:
  - event: pool:job_start
    from: idle
    to: working
  - event: pool:job_end
    when: status == 0
    from: working
    to: idle
  - event: pool:job_end
    when: status != 0
    from: working
    to: backing_off
  - event: pool:job_retry
    from: backing_off
    to: working
