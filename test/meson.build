# A cross build serves the guest's tests alone, and they need neither Check nor bats.
for_guest = meson.is_cross_build() and get_option('tests').enabled()
if for_guest
  check = disabler()
  bats = disabler()
else
  check = dependency('check', required: get_option('tests'))
  bats = find_program('bats', required: get_option('tests'))
  if not check.found() or not bats.found()
    subdir_done()
  endif
endif

subdir('support')
subdir('guest')
subdir('bench')
subdir('fuzz')

subdir('faults')
subdir('core')
subdir('shell')
subdir('event')
subdir('sample')
subdir('keyed')
subdir('gpu')
subdir('oa')
subdir('service')
subdir('x86')
