fs_sources += files('families.c', 'metrics.c')
