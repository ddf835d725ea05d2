made_up = files('made_up.c')
decode = executable('oa-decode', 'decode.c', made_up, dependencies: unit)
test('oa-decode', decode, kwargs: unit_test, suite: 'oa')

oa_helpers = [
  executable('oa-print', 'print.c', dependencies: product),
  executable(
    'oa-record',
    'record.c',
    made_up,
    include_directories: top,
    override_options: uninstrumented,
  ),
]
if cc.has_header('libdrm/i915_drm.h')
  oa_helpers += shared_module(
    'oa-double',
    'double.c',
    made_up,
    name_prefix: '',
    include_directories: top,
    override_options: uninstrumented,
  )
endif
oa_test = parallel_bats_test + {'depends': [test_programs, oa_helpers, faulty, sweep]}
test('oa-replay', bats, args: files('replay.bats'), kwargs: oa_test, suite: 'oa')
test('oa-live', bats, args: files('live.bats'), kwargs: oa_test + long_running, suite: ['oa', 'threads', 'long'])
test('oa-faults', bats, args: files('faults.bats'), kwargs: oa_test, suite: ['oa', 'faults'])

benchmark('oa', executable('bench-oa', 'bench.c', made_up, dependencies: bench), kwargs: bench_test)

foreach parser : ['equation', 'recording']
  target = executable('fuzz-oa-' + parser, 'fuzz_' + parser + '.c', dependencies: fuzzer)
  seeds = meson.current_source_dir() / 'seeds' / parser
  test('fuzz-oa-' + parser, fuzz, args: [target, seeds], kwargs: fuzz_test)
endforeach
