fs_sources += files('calltree.c', 'flame.c', 'perf_context.c', 'perf_data.c', 'profile.c', 'samples.c', 'trace.c')
