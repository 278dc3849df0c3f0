wire_sources = files(
)
wire_needs = [base]
wire = declare_dependency(
  link_with: static_library('wire', wire_sources, dependencies: wire_needs),
  dependencies: wire_needs,
)
