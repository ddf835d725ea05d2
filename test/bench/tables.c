/* What perf's tables cost, on a made-up machine of the model whose core has the most events. */
#include "pmc/base/sysfs.h"
#include "test/bench/idle.h"
#include "test/event/sysroot.h"
#include "test/support/bench.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NAME "longest_lat_cache.miss"

enum {
	ROUNDS = 21,
};

static struct bench_mount *mount;
static char options[2 * PATH_MAX];

/* The core has the software PMU's type and no bits for a code, so each event opens as cpu-clock. */
static void make_machine(const char *tables)
{
	char sysfs[PATH_MAX];

	sysroot_make();
	sysroot_add("cpu/type=1", "cpu/format/event=config1:0-7", "cpu/format/umask=config1:8-15",
		    "cpu/format/edge=config1:18", "cpu/format/any=config1:21",
		    "cpu/format/inv=config1:23", "cpu/format/cmask=config1:24-31",
		    "cpu/format/offcore_rsp=config2:0-63", "cpu/format/ldlat=config2:0-15",
		    "cpu/format/frontend=config2:0-23", NULL);
	snprintf(options, sizeof(options), "sysroot=%s,events=%s", sysroot(), tables);
	snprintf(sysfs, sizeof(sysfs), "%s/sys", sysroot());
	setenv("SYSFS_PATH", sysfs, 1);
	setenv("PERF_CPUID", "GenuineIntel-6-55-7", 1);
}

static void unmount(void *unused)
{
	(void)unused;
	if (mount)
		bench_unmount(mount);
}

static void mount_machine(void *unused)
{
	(void)unused;
	mount = bench_mount(options);
}

static void remount(void *unused)
{
	unmount(unused);
	mount_machine(unused);
}

static void set(void *unused)
{
	(void)unused;
	bench_write("core0000/ctr00ctl", "set " NAME "; enable\n");
}

static void compare_first_set(const char *against, const char *command, double at_most)
{
	bench_compare("the first set of a vendor's name",
		      (struct bench_job){ .prepare = remount, .run = set },
		      (struct bench_job){ against, bench_shell, (void *)command, 1, NULL }, ROUNDS,
		      at_most);
}

static void time_first_read(const char *work, const char *file)
{
	const struct bench_job job = { .prepare = remount,
				       .run = bench_read,
				       .context = (void *)file };

	bench_figure(work, bench_time(job, 5) / 1000, "ms");
}

int main(void)
{
	const char *tables = getenv("TABLES");

	if (!tables || access(tables, F_OK) != 0)
		bench_skip("needs perf's tables: run test/x86/prepare oracle");
	make_machine(tables);

	const struct bench_job mounting = { .prepare = unmount, .run = mount_machine };
	bench_at_most("mount with tables", bench_time(mounting, ROUNDS) / 1000, "ms", 200);
	/* The oracle is built without optimisation, so Debian's perf is the fairer rival. */
	compare_first_set("Debian's perf stat", "exec perf stat -e " NAME " true 2>/dev/null", 1);
	compare_first_set("perf 6.12 stat",
			  "exec \"$PERF_ORACLE\" stat -e " NAME " true 2>/dev/null", 1);
	time_first_read("the first read of info", "info");
	time_first_read("the first read of events", "events");

	remount(NULL);
	set(NULL);
	check_idle(mount->daemon, "resident memory with a vendor's event", true);
	bench_read("info");
	bench_read("events");
	check_idle(mount->daemon, "  and after reading info and events", false);
	return bench_status();
}
