families = executable('metric-families', 'families.c', dependencies: unit)
test('metric-families', families, kwargs: unit_test, suite: 'service')
test('metrics', bats, args: files('metrics.bats'), kwargs: bats_test, suite: 'service')
test('metrics-starved', guest, args: [files('starved.sh'), rival], kwargs: guest_test)
test('config', bats, args: files('config.bats'), kwargs: bats_test, suite: 'service')
test('health', bats, args: files('health.bats'), kwargs: bats_test, suite: 'service')
test('restart', bats, args: files('restart.bats'), kwargs: parallel_bats_test + long_running, suite: 'service')
test('jobs', bats, args: files('jobs.bats'), kwargs: bats_test, suite: 'service')
test('takeover', bats, args: files('takeover.bats'), kwargs: bats_test, suite: 'service')
exporter_test = bats_test + {'depends': [test_programs, exporter]}
test('exporter', bats, args: files('exporter.bats'), kwargs: exporter_test, suite: ['service', 'threads'])

# These are slow, and are about other programs, so the sanitizers' builds leave them out.
foreach name : ['fleet', 'remote']
  test(name, bats, args: files(name + '.bats'), kwargs: bats_test + {'timeout': 900}, suite: 'system')
endforeach

# Its workload is the only one among those that run beside it.
install_test = parallel_bats_test + long_running + {'timeout': 900}
test('install', bats, args: files('install.bats'), kwargs: install_test, suite: 'system')

scrape = executable('bench-scrape', 'scrape.c', dependencies: bench)
benchmark(
  'scrape',
  scrape,
  args: floor.full_path(),
  kwargs: bench_test + {'depends': [test_programs, exporter, floor]},
)
benchmark('keep', executable('bench-keep', 'keep.c', dependencies: bench), kwargs: bench_test)
