if for_guest
  subdir_done()
endif

fake_nvml = [
  shared_library('fake-nvml', 'fake_nvml.c', override_options: uninstrumented),
  shared_library(
    'fake-nvml-470',
    'fake_nvml.c',
    c_args: '-DDRIVER_470',
    override_options: uninstrumented,
  ),
]
wrap_pmu = '-Wl,--wrap=perf_open,--wrap=read'
fake_pmu = executable(
  'pmcfs-fake-pmu',
  'fake_pmu.c',
  daemon_main,
  link_args: wrap_pmu,
  dependencies: daemon_needs,
)

test(
  'gpu-formats',
  executable('gpu-formats', 'formats.c', dependencies: unit),
  kwargs: unit_test,
  suite: 'gpu',
)
test(
  'gpu-source',
  executable(
    'gpu-source',
    'source.c',
    '../oa/made_up.c',
    'fake_pmu.c',
    link_args: [
      wrap_pmu,
      '-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=strdup',
    ],
    dependencies: unit,
  ),
  kwargs: unit_test,
  suite: 'gpu',
)
foreach name : ['amd', 'captures', 'cards', 'clients', 'handover', 'hotplug', 'intel', 'nvidia', 'top']
  test(
    'gpu-' + name,
    bats,
    args: files(name + '.bats'),
    kwargs: parallel_bats_test + {'depends': [test_programs, fake_nvml, fake_pmu]},
    suite: name in ['cards', 'handover', 'hotplug', 'intel'] ? ['gpu', 'threads'] : 'gpu',
  )
endforeach
test(
  'fuzz-gpu-formats',
  fuzz,
  args: [
    executable('fuzz-gpu-formats', 'fuzz_formats.c', '../event/sysroot.c', dependencies: fuzzer),
    meson.current_source_dir() / 'seeds',
  ],
  kwargs: fuzz_test,
)
