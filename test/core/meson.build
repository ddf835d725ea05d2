foreach name : ['estimate', 'grammar', 'model', 'nudge']
  program = executable('core-' + name, name + '.c', dependencies: unit)
  test(name, program, kwargs: unit_test, is_parallel: name != 'model', suite: 'core')
endforeach

target = executable('fuzz-commands', 'fuzz_commands.c', dependencies: fuzzer)
test('fuzz-commands', fuzz, args: [target, meson.current_source_dir() / 'seeds/commands'], kwargs: fuzz_test)

foreach name : ['readme', 'streams']
  test(name, bats, args: files(name + '.bats'), kwargs: bats_test, suite: 'core')
endforeach
