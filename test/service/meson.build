families = executable('metric-families', 'families.c', dependencies: unit)
test('metric-families', families, kwargs: unit_test, suite: 'service')
test('metrics', bats, args: files('metrics.bats'), kwargs: bats_test, suite: 'service')
test('metrics-starved', guest, args: [files('starved.sh'), rival], kwargs: guest_test)

# These are slow, and are about other programs, so the sanitizers' builds leave them out.
foreach name : ['fleet', 'remote', 'install']
  test(name, bats, args: files(name + '.bats'), kwargs: bats_test + {'timeout': 900}, suite: 'system')
endforeach

benchmark('scrape', executable('bench-scrape', 'scrape.c', dependencies: bench), kwargs: bench_test)
