init_sources = files(
  'census.c',
  'job.c',
  'main.c',
  'move.c',
  'rename.c',
  'sample.c',
  'shepherd.c',
  'transfer.c',
)
