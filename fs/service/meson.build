fs_sources += files('metrics.c')
