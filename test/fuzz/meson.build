foreach name : ['cpuset']
  target = executable('fuzz-' + name, name + '.c', dependencies: fuzzer)
  seeds = meson.current_source_dir() / 'seeds' / name
  test('fuzz-' + name, fuzz, args: [target, seeds], kwargs: fuzz_test)
endforeach
