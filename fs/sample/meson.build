fs_sources += files('trace.c')
