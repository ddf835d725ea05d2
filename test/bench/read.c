/* read FLOOR: what reading costs, beside the minimal server FLOOR and the kernel's own read. */
#include "test/bench/counter.h"
#include "test/support/bench.h"

#include <fcntl.h>
#include <stdio.h>

enum {
	ROUNDS = 1001,
	CALLS = 20,
};

struct server {
	struct bench_mount *mount;
	int directory;
	int count;
};

static struct server open_server(struct bench_mount *mount, const char *directory)
{
	int fd = bench_open(directory, O_PATH);

	return (struct server){ mount, fd, openat(fd, "ctr00", O_RDONLY | O_CLOEXEC) };
}

static void close_server(struct server server)
{
	close(server.count);
	close(server.directory);
	bench_unmount(server.mount);
}

static void open_read_close(void *directory)
{
	int fd = openat(*(const int *)directory, "ctr00", O_RDONLY | O_CLOEXEC);

	poll_file(&fd);
	close(fd);
}

static void read_raw(void *fd)
{
	counter_read(*(const int *)fd);
}

static struct bench_job job(const char *name, void (*run)(void *), int *fd)
{
	return (struct bench_job){ .name = name, .run = run, .context = fd, .calls = CALLS };
}

static void compare_with_raw(int *count)
{
	int raw = counter_open(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS);

	bench_compare("pread", job(NULL, poll_file, count),
		      job("perf_event's read", read_raw, &raw), ROUNDS, BENCH_NO_TARGET);
	close(raw);
}

static void compare_stat(int *count)
{
	int stat = bench_open("core0000/stat", O_RDONLY);

	for (int slot = 1; slot < 16; slot++)
		bench_write("core0000/ctl", "ctr%02d set %s; enable\n", slot,
			    slot % 2 ? "context-switches" : "page-faults");
	bench_compare("pread of a 16-slot stat", job(NULL, poll_file, &stat),
		      job("one ctrNN", poll_file, count), ROUNDS, 2);
	close(stat);
}

static void compare_servers(struct server *pmcfs, struct server *minimal)
{
	static const char name[] = "a minimal server";

	bench_compare("pread", job(NULL, poll_file, &pmcfs->count),
		      job(name, poll_file, &minimal->count), ROUNDS, 1.1);
	bench_compare("open + read + close", job(NULL, open_read_close, &pmcfs->directory),
		      job(name, open_read_close, &minimal->directory), ROUNDS, 1.1);
}

/* Left to the scheduler, placement would decide the ratio. The counter is always CPU 0's. */
static void measure(const char *floor_program, int server_cpu)
{
	printf("reader on CPU 0, servers on CPU %d\n", server_cpu);
	run_on(server_cpu);

	struct server minimal = open_server(bench_serve(floor_program, NULL), ".");
	struct server pmcfs = open_server(bench_mount(NULL), "core0000");

	run_on(0);
	bench_write("core0000/ctr00ctl", "set page-faults; enable\n");
	compare_servers(&pmcfs, &minimal);
	compare_with_raw(&pmcfs.count);
	compare_stat(&pmcfs.count);
	close_server(pmcfs);
	close_server(minimal);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: read FLOOR");
	measure(argv[1], 0);
	if (sysconf(_SC_NPROCESSORS_ONLN) > 1)
		measure(argv[1], 1);
	return bench_status();
}
