client_sources = files(
)
client_needs = [policy, audit, store, isolate, wire]
client = declare_dependency(
  link_with: static_library('client', client_sources, dependencies: client_needs),
  dependencies: client_needs,
)
