client = executable(
  'client',
  'client.c',
  dependencies: dependency('threads'),
  include_directories: top,
  override_options: uninstrumented,
)
shell_test = bats_test + {'depends': [test_programs, client]}
side_by_side = parallel_bats_test + {'depends': [test_programs, client]}

foreach name : ['grammar', 'limits', 'permissions']
  script = files(name + '.bats')
  test('shell-' + name, bats, args: script, kwargs: side_by_side, suite: ['shell', 'release'])
endforeach
foreach name : ['slot', 'daemon', 'targets', 'saving', 'examples', 'tools']
  test('shell-' + name, bats, args: files(name + '.bats'), kwargs: shell_test, suite: 'shell')
endforeach
test('shell-namespaces', bats, args: files('namespaces.bats'), kwargs: shell_test, suite: 'shell')
foreach name : ['banks', 'reading', 'waiting']
  test('shell-' + name, bats, args: files(name + '.bats'), kwargs: shell_test, suite: ['shell', 'threads'])
endforeach
test('shell-images', bats, args: files('images.bats'), kwargs: side_by_side, suite: ['shell', 'threads', 'long'])
