gpu_sources = []
gpu_needs = [pmc]

subdir('oa')

gpu = declare_dependency(dependencies: gpu_needs)
