gpu_sources += files('unit.c')
