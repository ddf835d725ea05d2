fs_sources = files(
  'ctl/arguments.c',
  'ctl/ctl_line.c',
  'ctl/event_list.c',
  'ctl/hotplug.c',
  'ctl/load.c',
  'ctl/metric_list.c',
  'ctl/save.c',
  'ctl/verbs.c',
  'files/count.c',
  'files/ctl.c',
  'files/describe.c',
  'files/gpu.c',
  'files/index.c',
  'files/metric.c',
  'files/oa.c',
  'files/prom.c',
  'files/prom_daemon.c',
  'files/prom_family.c',
  'files/report.c',
  'files/report_metrics.c',
  'files/slot_table.c',
  'files/stat.c',
  'files/wait.c',
  'files/watch.c',
  'format/amounts.c',
  'format/lines.c',
  'format/table.c',
  'fuse/directory.c',
  'fuse/freezer.c',
  'fuse/handle.c',
  'fuse/inode.c',
  'fuse/locks.c',
  'fuse/mountpoint.c',
  'fuse/pending.c',
  'fuse/reading.c',
  'fuse/request.c',
  'fuse/session.c',
  'fuse/snapshot.c',
  'fuse/stream.c',
  'fuse/workers.c',
  'fuse/writing.c',
  'profile/baseline.c',
  'profile/calltree.c',
  'profile/diff.c',
  'profile/flame.c',
  'profile/fold.c',
  'profile/hot.c',
  'profile/perf_data.c',
  'profile/perf_features.c',
  'profile/perf_synth.c',
  'profile/pprof.c',
  'profile/process_cgroups.c',
  'profile/profile.c',
  'profile/samples.c',
  'profile/text_image.c',
  'profile/trace.c',
  'tree/create.c',
  'tree/dir.c',
  'tree/node.c',
  'tree/refusals.c',
  'tree/settings.c',
  'tree/tree.c',
  'tree/users.c',
)
fs_needs = [gpu, cc.find_library('protobuf-nanopb'), dependency('fuse3', version: '>= 3.12')]

fs = declare_dependency(
  link_with: static_library('fs', fs_sources, c_args: strict, dependencies: fs_needs),
  dependencies: fs_needs,
)

daemon_main = files('main.c', 'watchdog.c')
daemon_needs = [fs, dependency('libsystemd')]
pmcfs = executable(
  'pmcfs',
  daemon_main,
  c_args: strict,
  dependencies: daemon_needs,
  install: true,
  install_dir: get_option('sbindir'),
)

microhttpd = dependency('libmicrohttpd', version: '>= 0.9.71', required: get_option('exporter'))
exporter = disabler()
if microhttpd.found()
  exporter = executable(
    'pmcfs-exporter',
    files('exporter/fetch.c', 'exporter/main.c', 'exporter/server.c'),
    c_args: strict,
    dependencies: [pmc, microhttpd],
    install: true,
  )
endif
