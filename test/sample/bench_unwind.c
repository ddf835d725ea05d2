/* Compares `stack dwarf` with perf record --call-graph dwarf and perf script, on stock programs. */
#include "pmc/base/array.h"
#include "test/sample/shell_number.h"
#include "test/support/bench.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each runs for about a second. */
static const struct program {
	const char *name, *command;
} programs[] = {
	{ "python3", "python3 -c 'import json\nfor i in range(40000): "
		     "json.loads(json.dumps(list(range(100))))'" },
	{ "xz", "head -c 6M /dev/urandom | xz -T2 -1" },
	{ "perl", "perl -e '$h{$_ % 5000} .= sprintf(q(%x), $_) for 1 .. 4000000'" },
	{ "sqlite3",
	  "sqlite3 :memory: 'create table t as with recursive c(x) as (select 1 union all "
	  "select x + 1 from c limit 600000) select hex(randomblob(8)) b from c; "
	  "create index i on t(b)'" },
	{ "node", "node -e 'f = n => n < 2 ? n : f(n - 1) + f(n - 2); for (i = 0; i < 80; i++) "
		  "f(27), JSON.parse(JSON.stringify(Array(20000).fill({ i })))'" },
	{ "redis-server",
	  "(until test -S $SCRATCH/socket; do sleep 0.1; done; redis-benchmark -s $SCRATCH/socket "
	  "-n 80000 -P 16 -t set,get,lpush,lrange_100; redis-cli -s $SCRATCH/socket shutdown) & "
	  "redis-server --port 0 --unixsocket $SCRATCH/socket --save ''; wait" },
};

/* Runs the program, and leaves its CPU seconds in a file, to be taken from the profiler's. */
#define TIMED                                                                                      \
	"bash -c 'TIMEFORMAT=\"%%3U %%3S\"; { time sh -c \"$PROGRAM\" >/dev/null 2>&1; } "         \
	"2>$SCRATCH/own'"
#define SUM_MS "awk '{ print 1000 * ($1 + $2) }'"
#define SHARE(pattern)                                                                             \
	"awk '{ all += $NF } " pattern " { part += $NF } END { print 100 * part / all }' "         \
	"$SCRATCH/profile"

/* The daemon's CPU time, and that of the parsers that it has reaped. */
static double daemon_ms(pid_t daemon)
{
	return number_from("awk '{ print $14 + $15 + $16 + $17 }' /proc/%d/stat", daemon) * 1000 /
	       (double)sysconf(_SC_CLK_TCK);
}

static double cost_of_pmcfs(pid_t daemon)
{
	const double before = daemon_ms(daemon);

	number_from("echo 'pid self; set cpu-clock; freq 999; stack dwarf; enable' >ctl && " TIMED
		    " && echo disable >ctl && cp profile $SCRATCH && echo clear >ctl && "
		    "while pgrep -P %d >/dev/null; do sleep 0.01; done; echo",
		    daemon);
	return daemon_ms(daemon) - before;
}

/* Without --no-inline, perf would also start addr2line. */
static double cost_of_perf(void)
{
	setenv("PERF",
	       "perf record -qN -e cpu-clock -F 999 --call-graph dwarf -o $SCRATCH/data sh -c "
	       "\"$RUN\" "
	       "&& perf script --no-inline -F comm,ip,sym -i $SCRATCH/data >/dev/null 2>&1",
	       1);
	return number_from(
		       "export RUN; RUN=$(cat <<'END'\n" TIMED "\nEND\n); "
		       "bash -c 'TIMEFORMAT=\"%%3U %%3S\"; time sh -c \"$PERF\"' 2>&1 | " SUM_MS) -
	       number_from(SUM_MS " $SCRATCH/own");
}

static void compare(const struct program *program, pid_t daemon)
{
	char work[64];

	if (number_from("command -v %s >/dev/null; echo $?", program->name) != 0) {
		printf("%s is not installed\n", program->name);
		return;
	}
	setenv("PROGRAM", program->command, 1);
	snprintf(work, sizeof(work), "CPU time to profile %s", program->name);

	const double ours = cost_of_pmcfs(daemon);
	bench_ratio(work, ours, "perf", cost_of_perf(), "ms", 0.5);
	snprintf(work, sizeof(work), "whole stacks of %s", program->name);
	bench_at_least(work, number_from(SHARE("!/\\[(truncated|lost)\\]/")), "%", 95);
}

static void load_every_cpu(void)
{
	bench_write("ctl", "cpus all; set cpu-clock; freq 999; stack dwarf; enable");
	bench_shell("timeout 2 xz -T$(nproc) -1 </dev/urandom >/dev/null; echo disable >ctl; "
		    "cp profile $SCRATCH");
	bench_at_most("samples lost at 999 Hz on every CPU", number_from(SHARE("/^\\[lost\\]/")),
		      "%", 0);
}

int main(void)
{
	struct bench_mount *mount = bench_mount_beside_perf();

	if (mkdir("bank/b", 0755) < 0 || chdir("bank/b") < 0)
		err(1, "bank/b");
	for (size_t i = 0; i < ARRAY_LEN(programs); i++)
		compare(&programs[i], mount->daemon);
	load_every_cpu();
	bench_unmount(mount);
	return bench_status();
}
