monitor_sources += files('access.c', 'feed.c', 'mailbox.c', 'part.c', 'server.c')
monitor_sources += custom_target(
  input: files(
    'page/index.html',
  ),
  output: 'assets.c',
  command: [find_program('python3'), files('embed.py'), '@OUTPUT@', '@INPUT@'],
)
monitor_needs += [libmicrohttpd]
