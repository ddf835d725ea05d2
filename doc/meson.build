pages = [
  'pmcfs.8',
  'pmcfs-exporter.8',
  'pmcfs.5',
  'pmcfs-events.7',
  'pmcfs-formulas.7',
  'pmcfs-gpu.7',
  'pmcfs-keys.7',
  'pmcfs-metrics.7',
  'pmcfs-oa.7',
  'pmcfs-sampling.7',
]
docdir = get_option('datadir') / 'doc' / meson.project_name()
not_guides = ['architecture.md', 'meson.build']

scdoc = find_program('scdoc', native: true)
foreach page : pages
  not_guides += page + '.scd'
  custom_target(
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach

# The guides, their pictures and the examples.
install_subdir(
  '.',
  strip_directory: true,
  exclude_directories: 'service',
  exclude_files: not_guides,
  install_dir: docdir,
)

subdir('service')
