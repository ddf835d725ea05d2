libbpf = dependency('libbpf', version: '>= 1.1', include_type: 'system')
generate = find_program('generate')

# The programs need only the kernel's integer types from the target's headers.
bpf_includes = meson.get_external_property('sys_root', '') + '/usr/include'
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
if multiarch == ''
  multiarch = host_machine.cpu_family() + '-linux-gnu'
endif
bpf_object = custom_target(
  input: 'programs.bpf.c',
  output: 'programs.bpf.o',
  depfile: 'programs.bpf.d',
  command: [
    find_program('clang', native: true),
    ['-target', host_machine.endian() == 'little' ? 'bpfel' : 'bpfeb', '-mcpu=v3'],
    # -g makes the BTF that CO-RE needs.
    ['-O2', '-g', '-Wall', get_option('werror') ? ['-Werror'] : []],
    ['-fdebug-prefix-map=@0@=.'.format(meson.project_source_root()), '-fdebug-compilation-dir=.'],
    host_machine.cpu_family() == 'aarch64' ? ['-DFOR_ARM64'] : [],
    ['-I', meson.project_source_root(), '-nostdlibinc'],
    ['-idirafter', bpf_includes, '-idirafter', bpf_includes / multiarch],
    ['-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)

keyed_generated = [
  custom_target(
    input: bpf_object,
    output: 'object.c',
    command: [generate, 'object', '@INPUT@'],
    capture: true,
  ),
  custom_target(
    output: 'syscalls.c',
    command: [generate, 'syscalls', cc.cmd_array()],
    capture: true,
  ),
]
