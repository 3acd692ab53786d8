units += {'metrics': [[], monitor_dep]}
