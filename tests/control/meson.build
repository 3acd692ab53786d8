units += { 'sizing': [[], monitor_dep] }
