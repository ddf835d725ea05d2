floor = executable(
  'bench-floor',
  'floor.c',
  dependencies: dependency('fuse3'),
  include_directories: top,
)
foreach name : ['read', 'shell']
  benchmark(
    name,
    executable('bench-' + name, name + '.c', dependencies: bench),
    args: floor.full_path(),
    kwargs: bench_test + {'depends': [test_programs, floor]},
  )
endforeach
foreach name : ['daemon', 'keys', 'neighbours', 'scale']
  benchmark(name, executable('bench-' + name, name + '.c', dependencies: bench), kwargs: bench_test)
endforeach
benchmark(
  'tables',
  executable('bench-tables', 'tables.c', '../event/sysroot.c', dependencies: bench),
  kwargs: bench_test,
)

# This one runs in the guest too, where `bench` is disabled.
observer = executable('bench-observer', 'observer.c', '../support/bench.c', include_directories: top)
if for_guest
  test('observer', guest, args: [files('observer.sh'), observer], kwargs: guest_test + {'suite': 'slow'})
else
  benchmark('observer', observer, kwargs: bench_test)
  benchmark('observer-guest', find_program('../guest/run'), args: 'observer', kwargs: bench_test)
endif
