sysroot = declare_dependency(sources: files('../event/sysroot.c'))

# The targets that belong to no other folder of tests, each with what else it needs.
targets = {
  'cpuset': [],
  'elf': declare_dependency(link_args: '-Wl,--wrap=dwfl_begin,--wrap=exit_on_errno'),
  'keys': sysroot,
  'tree': [],
}
if microhttpd.found()
  targets += {'exporter': [sysroot, microhttpd, declare_dependency(sources: exporter_sources)]}
endif
foreach name, needs : targets
  target = executable('fuzz-' + name, name + '.c', dependencies: [fuzzer, needs])
  seeds = meson.current_source_dir() / 'seeds' / name
  test('fuzz-' + name, fuzz, args: [target, seeds], kwargs: fuzz_test)
endforeach
