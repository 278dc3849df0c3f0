audit_sources = files(
)
audit_needs = [base]
audit = declare_dependency(
  link_with: static_library('audit', audit_sources, dependencies: audit_needs),
  dependencies: audit_needs,
)
