fs_sources += files('calltree.c', 'flame.c', 'perf_context.c', 'perf_data.c', 'perf_features.c', 'profile.c', 'samples.c', 'trace.c')
