keyed_subject = executable(
  'subject',
  'subject.c',
  c_args: ['-O0', '-fno-omit-frame-pointer'],
  dependencies: dependency('threads'),
  override_options: uninstrumented,
)
foreach name : ['keys', 'fields', 'waits', 'guide', 'races', 'takeover']
  test(
    'keyed-' + name,
    bats,
    args: files(name + '.bats'),
    kwargs: bats_test + {'depends': [test_programs, keyed_subject]},
    suite: name == 'races' ? ['keyed', 'threads'] : 'keyed',
  )
endforeach

test('keys', guest, args: ['-c', '2', files('guest.sh')], kwargs: guest_test)
