executable('lockers', 'lockers.c', dependencies: threads, override_options: ['b_sanitize=none'])
