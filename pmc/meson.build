pmc_sources = files(
  'base/array.c',
  'base/caller.c',
  'base/cpuset.c',
  'base/error.c',
  'base/log.c',
  'base/number.c',
  'base/path.c',
  'base/procfs.c',
  'base/sysfs.c',
  'base/text.c',
  'base/thread.c',
  'base/timer.c',
  'apply.c',
  'bank.c',
  'cgroup.c',
  'draft.c',
  'event.c',
  'interest.c',
  'monitor.c',
  'perf/attach.c',
  'perf/cell.c',
  'perf/closer.c',
  'perf/counter.c',
  'perf/estimate.c',
  'perf/group.c',
  'perf/place.c',
  'perf/refusal.c',
  'plan.c',
  'process.c',
  'quota.c',
  'rules.c',
  'slot.c',
  'syscall.c',
  'tally.c',
  'target.c',
  'tasks.c',
)
pmc_needs = [dependency('threads'), dependency('zlib'), cc.find_library('unistring'), cc.find_library('m')]

subdir('event')
subdir('sample')

pmc = declare_dependency(
  link_with: static_library(
    'pmc',
    pmc_sources,
    c_args: strict,
    dependencies: pmc_needs,
    include_directories: top,
  ),
  dependencies: pmc_needs,
  include_directories: top,
)
