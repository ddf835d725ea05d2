#!/usr/bin/env python3
"""every_table.py TABLES: compares `describe -t` with perf's jevents.py, for each directory of TABLES."""

import csv
import json
import os
import re
import subprocess
import sys
from collections import Counter
from functools import cache
from pathlib import Path

TABLES = Path(sys.argv[1]).resolve()
sys.dont_write_bytecode = True
sys.path.insert(0, str(TABLES.parent))
import jevents

# The second is the kernel's name, under which perf 6.12 fails to look.
PMU_NAMES = {'default_core': '', 'uncore_hac_cbo': 'uncore_hac_cbox'}
X86_IDS = [f'{family}-{model:X}-{stepping}'
           for family in ('GenuineIntel-6', 'AuthenticAMD-23', 'AuthenticAMD-25', 'AuthenticAMD-26')
           for model in range(256) for stepping in (0, 7)]


def cpu_ids(architecture):
    """A CPU for each directory in mapfile.csv. The first row that matches wins."""
    with open(architecture / 'mapfile.csv') as file:
        rows = [row for row in csv.reader(file) if len(row) == 4 and row[3] == 'core']
    if architecture.name == 'arm64':
        return {row[2]: row[0] for row in rows}
    patterns = [(re.compile(row[0].replace('[:xdigit:]', '0-9A-F') + '(-.)?'), row[2]) for row in rows]
    found = {next((name for pattern, name in patterns if pattern.fullmatch(cpu)), None): cpu
             for cpu in X86_IDS}
    del found[None]
    return found


@cache
def terms(definition):
    """pmcfs leaves out zeroes and the period. For an absent MSRValue, jevents.py writes None."""
    pairs = (term.split('=') for term in definition.replace('=None', '=0').split(',') if term)
    return tuple(sorted({(key, int(value, 0)) for key, value in pairs
                         if key != 'period' and int(value, 0)}))


def perfs_events(directory):
    events = Counter()
    for path in directory.glob('*.json'):
        for entry in json.loads(path.read_text()) if path.name != 'metricgroups.json' else []:
            entry.pop('MetricExpr', None)  # slow to parse
            event = jevents.JsonEvent(entry)
            if not event.name:
                continue
            scale, unit = re.fullmatch(r'([\d.]+(?:[eE]-?\d+)?) *(.*)', event.unit or '1').groups()
            pmu = PMU_NAMES.get(event.pmu, event.pmu)
            events[event.name, pmu, event.compat or '', terms(event.event), float(scale), unit,
                   event.perpkg == '1'] += 1
    return events


def our_events(cpu, name):
    info, *lines = subprocess.check_output(
        ['describe', '-t'], text=True, env={**os.environ, 'PERF_CPUID': cpu, 'EVENTS': str(TABLES)}
    ).splitlines()
    problems = [line for line in lines if line.startswith('tables_error')]
    if info != f'tables {TABLES} {name}' or problems:
        sys.exit(f'{name}: {info} {problems}')
    return Counter((event, pmu, compat, terms(definition), float(scale), unit, per_package == '1')
                   for event, pmu, compat, definition, scale, unit, per_package
                   in (line.split('\t') for line in lines))


def compare(architecture):
    jevents.preprocess_arch_std_files(str(architecture))
    systems = sum((perfs_events(path) for path in architecture.glob('*/*/sys')), Counter())
    ids = cpu_ids(architecture)
    wrong, total = 0, systems.total()
    for name, cpu in ids.items():
        perfs = perfs_events(architecture / name)
        total += perfs.total()
        perfs += systems
        ours = our_events(cpu, name)
        for side, events in ('only perf', perfs - ours), ('only pmcfs', ours - perfs):
            wrong += len(events)
            for event in list(events)[:5]:
                print(name, side, event)
    directories = {path.parent for path in architecture.glob('*/**/*.json')}
    missed = [path for path in directories
              if path.name != 'sys' and str(path.relative_to(architecture)) not in ids]
    print(f'{architecture.name}: {len(directories)} directories, {total} events, {wrong} differ, '
          f'{len(missed)} directories missed', *missed)


compare(TABLES / 'x86')
compare(TABLES / 'arm64')
