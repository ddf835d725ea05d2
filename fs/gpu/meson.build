fs_sources += files('files.c')
