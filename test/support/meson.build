# README.md says how each directory uses these variables.
product = get_variable('fs', gpu)
daemon = get_variable('pmcfs', [])

# Programs that are measured must do the same work in every build.
uninstrumented = ['b_sanitize=none', 'b_coverage=false']
workload = executable(
  'workload',
  'workload.c',
  dependencies: dependency('threads'),
  include_directories: top,
  override_options: uninstrumented,
)
put = executable('put', 'put.c', override_options: uninstrumented)
test_programs = [daemon, workload, put]

cache = run_command('../x86/prepare', 'where', check: true).stdout().strip()
test_env = environment(
  {
    'TABLES': cache / 'tables',
    'PERF_ORACLE': cache / 'perf',
    'BUILD': meson.project_build_root(),
    'SOURCE': meson.project_source_root(),
    'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1',
    'TSAN_OPTIONS': 'halt_on_error=1',
  },
)
test_env.prepend('PATH', meson.project_build_root() / 'fs', meson.current_build_dir())
tap_test = {'protocol': 'tap', 'env': test_env, 'depends': test_programs, 'timeout': 300}

# CI builds unit tests and fuzz targets only under a sanitizer, which is without -Dwerror.
no_warnings = get_option('tests').enabled() ? ['-Werror'] : []
unit = declare_dependency(
  compile_args: no_warnings,
  link_with: static_library('unit', 'unit.c', dependencies: check, include_directories: top),
  dependencies: [check, product],
)
unit_test = tap_test

# One at a time, because a CPU's counters see every test's workload.
bats_test = tap_test + {'is_parallel': false}

# Those that count no such workload on a whole CPU run side by side. They go last, since they fill
# the cores when the builds and the guests have ended. The longest of them go before the rest.
parallel_bats_test = tap_test + {'priority': -2}
long_running = {'priority': -1}

guest = for_guest ? find_program('../guest/boot') : disabler()
guest_test = tap_test + {'suite': 'guest', 'timeout': 600}

bench = for_guest ? disabler() : declare_dependency(
  link_with: static_library('bench', 'bench.c', include_directories: top),
  dependencies: product,
)
bench_test = {'env': test_env, 'depends': test_programs, 'timeout': 600, 'verbose': true}

fuzz = find_program('../fuzz/run')
fuzz_test = {'env': test_env, 'suite': 'fuzz', 'timeout': 0}
if for_guest
  fuzzer = disabler()
elif get_option('fuzz')
  fuzzer = declare_dependency(link_args: '-fsanitize=fuzzer', dependencies: product)
else
  fuzzer = declare_dependency(
    compile_args: no_warnings,
    link_with: static_library('replay', '../fuzz/replay.c', include_directories: top),
    dependencies: product,
  )
endif

test('support', bats, args: files('self.bats'), kwargs: bats_test, suite: 'support')
if meson.project_build_root() == meson.project_source_root() / 'build'
  test('setup', bats, args: files('setup.bats'), kwargs: bats_test, suite: ['support', 'release'])
endif
