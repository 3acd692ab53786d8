# Waiting for and holding mutexes, as liblttng-ust-pthread-wrapper.so traces it. docs/models.md says how to load that.
name: pthread_mutex
# Not the mutex alone: an unlock is traced once it is done, so the next owner's event can come before it.
key: [vtid, mutex]
states: [free, waiting, held]
final: free # Mutexes and threads come and go, so only those in use are remembered.
transitions:
  - event: lttng_ust_pthread:pthread_mutex_lock_req
    from: [free, held] # If the program has no recursive mutex, take out `held`: a lost unlock is then found too.
    to: waiting
  - event: lttng_ust_pthread:pthread_mutex_lock_acq
    when: status in [0, 130] # EOWNERDEAD also gives the mutex.
    from: waiting
    to: held
  - event: lttng_ust_pthread:pthread_mutex_lock_acq
    when: status == 35 # EDEADLK: the thread had it already.
    from: waiting
    to: held
  - event: lttng_ust_pthread:pthread_mutex_lock_acq
    when: status not in [0, 35, 130]
    from: waiting
    to: free
  - event: lttng_ust_pthread:pthread_mutex_trylock
    when: status in [0, 130]
    from: [free, held]
    to: held
  - event: lttng_ust_pthread:pthread_mutex_unlock
    when: status == 0
    from: held
    to: free
