test('names', executable('names', 'names.c', 'sysroot.c', dependencies: unit), kwargs: unit_test, suite: 'event')
test('metrics', executable('metrics', 'metrics.c', 'sysroot.c', dependencies: unit), kwargs: unit_test, suite: 'event')
test('formulas', executable('formulas', 'formulas.c', dependencies: unit), kwargs: unit_test, suite: 'event')

describe = executable('describe', 'describe.c', dependencies: pmc)
# Not position-independent, so that nm gives the addresses for breakpoints.
subject = executable('subject', 'subject.c', link_args: '-no-pie', override_options: uninstrumented)
foreach name : ['plan9', 'presets', 'probes']
  test(
    name,
    bats,
    args: files(name + '.bats'),
    kwargs: bats_test + {'depends': [test_programs, describe, subject]},
    suite: 'event',
  )
endforeach
foreach name : ['corpus', 'listing', 'tables', 'vendors']
  test(
    name,
    bats,
    args: files(name + '.bats'),
    kwargs: parallel_bats_test + {'depends': [test_programs, describe]},
    suite: 'event',
  )
endforeach
test(
  'event-faults',
  bats,
  args: files('faults.bats'),
  kwargs: bats_test + {'depends': [test_programs, faulty, sweep, subject]},
  suite: ['event', 'faults'],
)
test('arm-names', guest, args: ['-s', '2', files('arm.sh'), subject], kwargs: guest_test)

foreach name : ['name', 'format', 'table', 'expr']
  test(
    'fuzz-event-' + name,
    fuzz,
    args: [
      executable('fuzz-event-' + name, 'fuzz_' + name + '.c', 'sysroot.c', dependencies: fuzzer),
      meson.current_source_dir() / 'seeds' / name,
    ],
    kwargs: fuzz_test,
  )
endforeach
