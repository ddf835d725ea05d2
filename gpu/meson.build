gpu_sources = files(
  'backend/attributes.c',
  'backend/hwmon.c',
  'backend/mmio.c',
  'backend/nvidia.c',
  'backend/pmu.c',
  'backend/window.c',
  'card.c',
  'catalogue.c',
  'census_drm.c',
  'census_nvml.c',
  'clients.c',
  'formats.c',
  'gpu.c',
  'lane.c',
  'meter.c',
  'meter_counter.c',
  'nvml.c',
  'probe.c',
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
