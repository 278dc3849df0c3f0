policy_sources = files(
)
policy_needs = [base, yaml]
policy = declare_dependency(
  link_with: static_library('policy', policy_sources, dependencies: policy_needs),
  dependencies: policy_needs,
)
