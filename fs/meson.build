fs_sources = []

subdir('gpu')
subdir('oa')
subdir('sample')
