# A directory of its own, so that it can be `pmcfs` on a test's PATH.
wrapped = [
  'calloc',
  'malloc',
  'opendir',
  'perf_open',
  'pthread_create',
  'realloc',
  'reallocarray',
  'strdup',
  'strndup',
]
faulty = executable(
  'pmcfs',
  daemon_main,
  '../fault.c',
  '../wrap.c',
  dependencies: daemon_needs,
  link_args: '-Wl,--wrap=' + ',--wrap='.join(wrapped),
)
