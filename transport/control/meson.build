transport_sources += files('recording.c', 'survey.c', 'triggers.c', 'worker.c')
transport_needs += [dependency('lttng-ctl', version: '>=2.13', include_type: 'system'), threads]
