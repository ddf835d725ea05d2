as_written = {
  'c_args': ['-fno-omit-frame-pointer', '-fno-stack-protector'],
  'dependencies': dependency('threads'),
  'include_directories': top,
  'override_options': uninstrumented + ['optimization=0'],
}
subject = executable('subject', 'subject.c', pie: true, kwargs: as_written)
frameless = executable(
  'frameless',
  'subject.c',
  pie: true,
  kwargs: as_written + {'c_args': ['-fomit-frame-pointer', '-fno-stack-protector']},
)
subjects = [
  subject,
  frameless,
  executable(
    'subject-fixed',
    'subject.c',
    link_args: ['-no-pie', '-Wl,--build-id=none'],
    kwargs: as_written,
  ),
  executable(
    'impostor',
    'subject.c',
    pie: true,
    kwargs: as_written + {'c_args': ['-DHEAVY=wrong', '-DLIGHT=wrong_too']},
  ),
  shared_module('subject', 'library.c', kwargs: as_written),
]

needs = {'depends': [test_programs, subjects]}
test(
  'sample-accounting',
  bats,
  args: files('accounting.bats'),
  kwargs: bats_test + needs,
  suite: ['sample', 'threads'],
)
test(
  'sample-history',
  bats,
  args: files('history.bats'),
  kwargs: parallel_bats_test + needs,
  suite: ['sample', 'threads'],
)
test('sample-admission', executable('admission', 'admission.c', dependencies: unit), kwargs: unit_test, suite: 'sample')
test(
  'sample-cgroups',
  bats,
  args: files('cgroups.bats'),
  kwargs: parallel_bats_test + needs,
  suite: ['sample', 'threads'],
)
# Other tests' calls would pause its sampling, and under TSan the daemon is too slow to see a flood.
test('sample-split', bats, args: files('split.bats'), kwargs: bats_test + needs, suite: 'sample')
test('sample-live', bats, args: files('live.bats'), kwargs: parallel_bats_test + needs, suite: ['sample', 'threads', 'long'])
test('sample-periods-kept', bats, args: files('periods_kept.bats'), kwargs: parallel_bats_test + needs, suite: 'sample')
test('sample-takeover', bats, args: files('takeover.bats'), kwargs: bats_test + needs, suite: ['sample', 'threads'])
test('sample-dwarf', bats, args: files('dwarf.bats'), kwargs: bats_test + needs, suite: ['sample', 'threads', 'long'])
test('sample-symbols', bats, args: files('symbols.bats'), kwargs: bats_test + needs, suite: 'sample')
foreach name : ['diff', 'formats', 'hot', 'parser', 'pprof', 'readers', 'weights']
  test(
    'sample-' + name,
    bats,
    args: files(name + '.bats'),
    kwargs: parallel_bats_test + needs,
    suite: 'sample',
  )
endforeach
if not for_guest
  test(
    'sample-faults',
    bats,
    args: files('faults.bats'),
    kwargs: parallel_bats_test + {'depends': [test_programs, subjects, faulty, sweep]},
    suite: ['sample', 'faults'],
  )
endif
test('sampling', guest, args: ['-c', '2', files('guest.sh'), subject, frameless], kwargs: guest_test)

foreach name : ['store', 'tables']
  test(
    'sample-' + name,
    executable('sample-' + name, name + '.c', dependencies: unit),
    kwargs: unit_test + {'depends': subjects},
    suite: 'sample',
  )
endforeach

foreach name : ['symbols', 'binary', 'unwind']
  target = executable('fuzz-sample-' + name, 'fuzz_' + name + '.c', dependencies: fuzzer)
  seeds = meson.current_source_dir() / 'seeds' / name
  test('fuzz-sample-' + name, fuzz, args: [target, seeds], kwargs: fuzz_test)
endforeach

benchmark(
  'sampling',
  executable('bench-sampling', 'bench.c', dependencies: bench),
  kwargs: bench_test + {'depends': [test_programs, subjects]},
)
benchmark(
  'unwinding',
  executable('bench-unwinding', 'bench_unwind.c', dependencies: bench),
  kwargs: bench_test,
)
benchmark(
  'history',
  executable('bench-history', 'bench_history.c', c_args: '-fno-omit-frame-pointer', dependencies: bench),
  kwargs: bench_test,
)
