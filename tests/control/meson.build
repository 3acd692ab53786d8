units += { 'sizing': [[], monitor_dep] }

shared_module('pausing-connect', 'pausing_connect.c', override_options: ['b_sanitize=none', 'b_lto=false'])
