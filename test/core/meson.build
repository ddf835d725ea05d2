foreach name : ['estimate', 'grammar', 'model', 'kick', 'state']
  program = executable('core-' + name, name + '.c', dependencies: unit)
  test(name, program, kwargs: unit_test, is_parallel: name != 'model', suite: 'core')
endforeach

target = executable('fuzz-commands', 'fuzz_commands.c', dependencies: fuzzer)
test('fuzz-commands', fuzz, args: [target, meson.current_source_dir() / 'seeds/commands'], kwargs: fuzz_test)

foreach name : ['additions', 'formats', 'metric', 'readme', 'streams']
  test(name, bats, args: files(name + '.bats'), kwargs: bats_test, suite: 'core')
endforeach

drivers = []
foreach name : ['fork_race', 'random_lines']
  drivers += executable(
    name,
    name + '.c',
    dependencies: dependency('threads'),
    include_directories: top,
    override_options: uninstrumented,
  )
endforeach
test(
  'doubt',
  bats,
  args: files('doubt.bats'),
  kwargs: bats_test + {'depends': [test_programs, drivers]},
  suite: 'core',
)
