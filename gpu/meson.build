gpu_sources = files('gpu.c')
gpu_needs = [pmc]

subdir('oa')

gpu = declare_dependency(
  link_with: static_library('gpu', gpu_sources, c_args: strict, dependencies: gpu_needs),
  dependencies: gpu_needs,
)
