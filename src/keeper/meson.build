keeper_sources = files(
)
keeper_needs = [audit, wire, workspace]
keeper = declare_dependency(
  link_with: static_library('keeper', keeper_sources, dependencies: keeper_needs),
  dependencies: keeper_needs,
)
