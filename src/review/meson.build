review_sources = files(
  'apply.c',
  'blobs.c',
  'branch.c',
  'capture.c',
  'changelist.c',
  'confined.c',
  'diff.c',
  'export.c',
  'filters.c',
  'flush.c',
  'history.c',
  'hold.c',
  'import.c',
  'install.c',
  'journal.c',
  'ledger.c',
  'merge.c',
  'patch.c',
  'remove.c',
  'replay.c',
  'review.c',
  'sensitive.c',
  'sync.c',
  'typed.c',
  'widening.c',
  'worktree.c',
)
review_needs = [client, workspace]
review = declare_dependency(
  link_with: static_library('review', review_sources, dependencies: review_needs),
  dependencies: review_needs,
)
review_main = files('main.c')
