gpu_sources = files(
  'attributes.c',
  'card.c',
  'catalogue.c',
  'census_drm.c',
  'census_nvml.c',
  'clients.c',
  'formats.c',
  'gpu.c',
  'hwmon.c',
  'lane.c',
  'meter.c',
  'meter_counter.c',
  'mmio.c',
  'nvidia.c',
  'nvml.c',
  'pmu.c',
  'source.c',
  'survey.c',
  'vocabulary.c',
)
gpu_needs = [pmc, dependency('dl')]

subdir('oa')

gpu = declare_dependency(
  link_with: static_library('gpu', gpu_sources, c_args: strict, dependencies: gpu_needs),
  dependencies: gpu_needs,
)
