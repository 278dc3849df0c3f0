audit_sources = files('chain.c', 'log.c', 'output.c', 'verify.c')
audit_needs = [base]
audit = declare_dependency(
  link_with: static_library('audit', audit_sources, dependencies: audit_needs),
  dependencies: audit_needs,
)
