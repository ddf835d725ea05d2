pmc_sources += files('recorder.c')
