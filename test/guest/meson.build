rival = executable('rival', 'rival.c')

test('counts', guest, args: ['-s', '5', files('counts.sh'), 'perf'], kwargs: guest_test)
test('scarcity', guest, args: ['-c', '2', files('scarcity.sh'), rival], kwargs: guest_test)
test('readers', guest, args: files('readers.sh'), kwargs: guest_test)
test('hotplug', guest, args: ['-c', '4', files('hotplug.sh')], kwargs: guest_test)
test(
  'many-cpus',
  guest,
  args: ['-c', '64', '-m', '2048', files('many_cpus.sh')],
  kwargs: guest_test + {'suite': 'slow', 'timeout': 1800},
)
