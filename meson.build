project(
  'pmcfs',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DFUSE_USE_VERSION=312',
  '-DPMCFS_VERSION="@0@"'.format(meson.project_version()),
  language: 'c',
)

# For the product; CI makes them errors.
strict = cc.get_supported_arguments(
  '-Wconversion',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wundef',
  '-Wvla',
  '-Wwrite-strings',
)
top = include_directories('.')

subdir('pmc')
subdir('gpu')
subdir('fs')
subdir('doc')
subdir('test')
