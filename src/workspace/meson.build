workspace_sources = files(
  'git.c',
  'object.c',
)
workspace_needs = [policy, store, isolate, threads]
workspace = declare_dependency(
  link_with: static_library('workspace', workspace_sources, dependencies: workspace_needs),
  dependencies: workspace_needs,
)
