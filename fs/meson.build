fs_sources = files(
  'amounts.c',
  'arguments.c',
  'create.c',
  'directory.c',
  'event_list.c',
  'files/count.c',
  'files/ctl.c',
  'files/describe.c',
  'files/gpu.c',
  'files/index.c',
  'files/oa.c',
  'files/report.c',
  'files/stat.c',
  'files/table.c',
  'files/wait.c',
  'files/watch.c',
  'flock.c',
  'freezer.c',
  'handle.c',
  'home.c',
  'inode.c',
  'lines.c',
  'load.c',
  'mountpoint.c',
  'node.c',
  'order.c',
  'pending.c',
  'refusals.c',
  'reply.c',
  'save.c',
  'session.c',
  'settings.c',
  'snapshot.c',
  'stream.c',
  'tree.c',
  'users.c',
  'verbs.c',
  'workers.c',
  'writing.c',
)
fs_needs = [gpu, dependency('fuse3', version: '>= 3.12')]

subdir('metrics')
subdir('sample')

fs = declare_dependency(
  link_with: static_library('fs', fs_sources, c_args: strict, dependencies: fs_needs),
  dependencies: fs_needs,
)

daemon_main = files('main.c')
daemon_needs = [fs, dependency('libsystemd')]
pmcfs = executable(
  'pmcfs',
  daemon_main,
  c_args: strict,
  dependencies: daemon_needs,
  install: true,
  install_dir: get_option('sbindir'),
)
