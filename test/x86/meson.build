# The guest runs this build's programs, and has no room for a sanitizer or a place for coverage.
instrumented = get_option('b_sanitize') != 'none' or get_option('b_coverage')
if host_machine.cpu_family() != 'x86_64' or instrumented
  subdir_done()
endif

intel = [
  'broadwell',
  'skylake',
  'cascadelake',
  'icelake',
  'sapphirerapids',
  'graniterapids',
  'alderlake',
]
amd = ['zen2', 'zen3', 'zen4', 'zen5']

# NAME.sh runs on each of its models. `options` and `programs` are for ./boot. `script` names another
# file, so that one can run with several sets of options. A script with options is the test
# NAME-MODEL. The rest share one boot, as the test MODEL, since a boot costs as much as most scripts.
scripts = {
  'metrics': {
    'models': ['skylake', 'icelake', 'graniterapids', 'alderlake', 'zen4', 'zen5'],
    'programs': ['perf', files('../../README.md', '../../doc/topdown.md')],
  },
  'metrics-smt': {
    'script': 'metrics.sh',
    'models': ['cascadelake'],
    'options': ['-c', '2,threads=2'],
  },
  'hybrid': {'models': ['alderlake'], 'options': ['-a', 'maxcpus=1']},
  'keys': {
    'script': '../keyed/guest.sh',
    'models': ['icelake', 'alderlake'],
    'options': ['-c', '2'],
  },
  'reload': {'models': ['zen3']},
  'restart': {'models': ['icelake'], 'options': ['-c', '2']},
  'scarce': {'models': ['icelake', 'zen3']},
  'package': {'models': ['icelake', 'zen4'], 'options': ['-c', '4,sockets=2']},
  'topdown': {'models': ['icelake'], 'options': ['-c', '2']},
  'vendor': {'models': ['alderlake', 'icelake-d', 'zen4-ryzen', 'zen5'], 'programs': [describe]},
  'models': {
    'models': intel + amd,
    'programs': ['perf', '/bin/dash', files('../../README.md')],
  },
  'precise': {
    'models': ['skylake', 'alderlake', 'zen4'],
    'programs': [subject],
  },
}

boots = {}
foreach name, entry : scripts
  foreach model : entry['models']
    title = 'options' in entry ? name + '-' + model : model
    earlier = boots.get(title, {'scripts': [], 'programs': []})
    boots += {
      title: {
        'machine': [entry.get('options', []), model],
        'scripts': [meson.current_source_dir() / entry.get('script', name + '.sh')] + earlier['scripts'],
        'programs': earlier['programs'] + entry.get('programs', []),
      },
    }
  endforeach
endforeach

foreach title, boot : boots
  test(
    title,
    find_program('boot'),
    args: [boot['machine'], ':'.join(boot['scripts']), boot['programs']],
    kwargs: tap_test,
    suite: 'x86',
  )
endforeach
