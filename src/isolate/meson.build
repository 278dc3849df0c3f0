isolate_sources = files(
)
isolate_needs = [base]
isolate = declare_dependency(
  link_with: static_library('isolate', isolate_sources, dependencies: isolate_needs),
  dependencies: isolate_needs,
)
