client_sources = files(
  'attach.c',
  'command.c',
  'copy.c',
  'create.c',
  'dialog.c',
  'doctor.c',
  'evidence.c',
  'handle.c',
  'input.c',
  'inspect.c',
  'lifecycle.c',
  'link.c',
  'review.c',
  'signals.c',
  'stream.c',
  'terminal.c',
)
client_needs = [policy, audit, store, isolate, wire]
client = declare_dependency(
  link_with: static_library('client', client_sources, dependencies: client_needs),
  dependencies: client_needs,
)
