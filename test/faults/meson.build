if for_guest
  faulty = disabler()
  sweep = disabler()
  subdir_done()
endif

subdir('faulty')
sweep = executable('sweep', 'fault.c', 'sweep.c', dependencies: pmc)
stress = executable('stress', 'stress.c', dependencies: dependency('threads'), override_options: uninstrumented)

test('errno', executable('errno', 'errno.c', dependencies: unit), kwargs: unit_test, suite: 'faults')
test('faults', bats, args: files('faults.bats'), kwargs: bats_test + {'depends': [test_programs, faulty, sweep]}, suite: 'faults')
test('stress', bats, args: files('stress.bats'), kwargs: bats_test + {'depends': [test_programs, stress]}, suite: ['faults', 'threads'])

benchmark('growth', executable('bench-growth', 'growth.c', dependencies: bench), kwargs: bench_test)
