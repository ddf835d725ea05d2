describe = executable('describe', 'describe.c', dependencies: pmc, build_by_default: not meson.is_cross_build())
