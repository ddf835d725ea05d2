gpu_sources += files(
  'arithmetic.c',
  'capture.c',
  'card.c',
  'catalog.c',
  'chip.c',
  'counter.c',
  'device.c',
  'equation.c',
  'events.c',
  'i915.c',
  'program.c',
  'recording.c',
  'report.c',
  'table.c',
  'unit.c',
  'xe.c',
)
gpu_needs += dependency('expat')
