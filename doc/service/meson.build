prefix = get_option('prefix')
sysconfdir = prefix / get_option('sysconfdir')

configure_file(
  input: 'pmcfs.service.in',
  output: 'pmcfs.service',
  configuration: {'sbindir': prefix / get_option('sbindir'), 'sysconfdir': sysconfdir},
  install_dir: 'lib/systemd/system',
)

if microhttpd.found()
  configure_file(
    input: 'pmcfs-exporter.service.in',
    output: 'pmcfs-exporter.service',
    configuration: {'bindir': prefix / get_option('bindir')},
    install_dir: 'lib/systemd/system',
  )
  install_data('pmcfs.sysusers', rename: 'pmcfs.conf', install_dir: 'lib/sysusers.d')
endif

# install_data would overwrite what the operator has written.
meson.add_install_script(
  'sh',
  '-c',
  '[ -e "$DESTDIR$2" ] || install -D -m 644 "$1" "$DESTDIR$2"',
  'install',
  files('pmcfs.conf'),
  sysconfdir / 'pmcfs.conf',
)

install_emptydir(sysconfdir / 'pmcfs.d')

install_data('dashboard.json', 'pmcfs.rules.yml', 'prometheus.yml', install_dir: docdir / 'service')
