/* What a scrape costs as the slots grow, and beside node_exporter's own perf collector. */
#include "pmc/base/text.h"
#include "test/support/bench.h"

#include <arpa/inet.h>
#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
	SLOTS_PER_BANK = 10,
	ROUNDS = 21,
	HTTP_ROUNDS = 201,
	/* Ten times the work, and a fifth more for caches and noise. */
	GROWTH_LIMIT = 12,
	START_TRIES = 2000,
};

/* The child ends with this program. */
static pid_t fork_follower(void)
{
	const pid_t child = fork();

	if (child < 0)
		err(1, "fork");
	if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || chdir("/") < 0))
		_exit(1);
	return child;
}

static void aim_at_cpu(unsigned bank)
{
	bench_write("ctl", "bank/b%u mkdir; cpus %ld\n", bank,
		    bank % sysconf(_SC_NPROCESSORS_ONLN));
}

static void aim_at_new_process(unsigned bank)
{
	const pid_t child = fork_follower();

	if (child == 0)
		for (;;)
			pause();
	bench_write("ctl", "bank/b%u mkdir; pid %d\n", bank, child);
}

/* Returns the path of a new mount's metrics. */
static char *serve_slots(unsigned slots, void (*aim)(unsigned bank))
{
	const struct bench_mount *mount = bench_mount(NULL);
	struct text events = { 0 };
	char *path;

	/* A rare event: so many counters of a common one would slow the whole machine. */
	for (unsigned slot = 0; slot < SLOTS_PER_BANK; slot++)
		text_add(&events, slot ? ",major-faults" : "major-faults");
	for (unsigned bank = 0; bank < slots / SLOTS_PER_BANK; bank++) {
		aim(bank);
		bench_write("ctl", "bank/b%u set %s; enable\n", bank, events.data);
	}
	text_free(&events);
	if (asprintf(&path, "%s/metrics.prom", mount->path) < 0)
		err(1, "asprintf");
	return path;
}

static void measure_cpu_banks(void)
{
	const struct bench_job job = { "1,000", bench_read, serve_slots(1000, aim_at_cpu), 0,
				       NULL };

	bench_at_most("metrics.prom, 1,000 slots on CPUs", bench_time(job, ROUNDS) / 1000, "ms",
		      20);
	free(job.context);
}

/* On processes, because the kernel takes quadratic time to put 10,000 events on a few CPUs. */
static void measure_growth(void)
{
	const struct bench_job few = { "1,000", bench_read, serve_slots(1000, aim_at_new_process),
				       0, NULL };
	const struct bench_job many = { "10,000", bench_read,
					serve_slots(10000, aim_at_new_process), 0, NULL };

	bench_compare("metrics.prom, 10,000 slots on processes", many, few, ROUNDS, GROWTH_LIMIT);
	free(few.context);
	free(many.context);
}

struct exporter {
	const char *collector;
	uint16_t port;
	struct text reply;
};

static bool try_scrape(struct exporter *exporter)
{
	static const char request[] = "GET /metrics HTTP/1.0\r\n\r\n";
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(exporter->port),
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char block[BUFSIZ];

	if (fd < 0)
		err(1, "socket");
	text_clear(&exporter->reply);
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0 &&
	    write(fd, request, strlen(request)) > 0)
		for (ssize_t size; (size = read(fd, block, sizeof(block))) > 0;)
			text_append(&exporter->reply, block, (size_t)size);
	close(fd);
	return exporter->reply.length > 0;
}

static void scrape(void *exporter)
{
	if (!try_scrape(exporter))
		errx(1, "an exporter does not answer");
}

static void await_exporter(struct exporter *exporter)
{
	for (int tries = 0; tries < START_TRIES && !try_scrape(exporter); tries++)
		usleep(10000);
}

static void start_own_exporter(struct exporter *exporter, const char *directory)
{
	char listen[32];

	snprintf(listen, sizeof(listen), "127.0.0.1:%u", exporter->port);
	if (fork_follower() == 0) {
		execlp("pmcfs-exporter", "pmcfs-exporter", "--listen", listen, directory, NULL);
		_exit(1);
	}
	await_exporter(exporter);
	if (!exporter->reply.data || !strstr(exporter->reply.data, "pmcfs_events_total"))
		errx(1, "pmcfs-exporter does not read %s", directory);
}

static void start_exporter(struct exporter *exporter, const char *directory)
{
	char listen[64], textfiles[128];

	snprintf(listen, sizeof(listen), "--web.listen-address=127.0.0.1:%u", exporter->port);
	snprintf(textfiles, sizeof(textfiles), "--collector.textfile.directory=%s", directory);
	if (fork_follower() == 0) {
		execlp("prometheus-node-exporter", "prometheus-node-exporter", listen, textfiles,
		       "--collector.disable-defaults", exporter->collector,
		       "--web.disable-exporter-metrics", "--log.level=error", NULL);
		_exit(1);
	}
	await_exporter(exporter);
}

static struct bench_job scrape_job(const char *name, struct exporter *exporter)
{
	return (struct bench_job){ name, scrape, exporter, 5, NULL };
}

static void start_textfile_exporter(struct exporter *exporter, const char *directory)
{
	start_exporter(exporter, directory);
	if (!exporter->reply.data || !strstr(exporter->reply.data, "pmcfs_events_total"))
		errx(1, "node_exporter does not read %s", directory);
}

/* node_exporter spends far longer parsing the text than pmcfs does making it. */
static void compare_with_plain_file(const struct bench_mount *mount)
{
	static struct exporter live = { .collector = "--collector.textfile", .port = 9101 };
	static struct exporter plain = { .collector = "--collector.textfile", .port = 9103 };
	char directory[] = "/tmp/pmcfs-bench.XXXXXX";

	if (!mkdtemp(directory))
		err(1, "mkdtemp");
	setenv("COPY", directory, 1);
	bench_shell((char[]){ "cat metrics.prom >\"$COPY/metrics.prom\"" });
	start_textfile_exporter(&live, mount->path);
	start_textfile_exporter(&plain, directory);
	bench_compare("a scrape through the textfile collector", scrape_job("pmcfs", &live),
		      scrape_job("the same text in a plain file", &plain), HTTP_ROUNDS, 1.25);
	bench_shell((char[]){ "rm -r \"$COPY\"" });
}

static void compare_with_perf_collector(const struct bench_mount *mount)
{
	static struct exporter perf = { .collector = "--collector.perf", .port = 9100 };
	static struct exporter own = { .port = 9102 };
	const struct bench_job theirs = scrape_job("node_exporter's perf collector", &perf);
	char file[] = "metrics.prom";

	start_exporter(&perf, "");
	/* With a PMU it adds hardware events, and the two would no longer count the same. */
	if (!perf.reply.data || !strstr(perf.reply.data, "node_perf_page_faults_total") ||
	    strstr(perf.reply.data, "node_perf_instructions_total")) {
		puts("not compared: node_exporter's perf collector must count software events "
		     "alone");
		return;
	}
	start_own_exporter(&own, mount->path);
	bench_compare("a scrape through pmcfs-exporter", scrape_job("pmcfs-exporter", &own), theirs,
		      HTTP_ROUNDS, 1);
	bench_compare("  reading metrics.prom, with no HTTP",
		      (struct bench_job){ "pmcfs", bench_read, file, 5, NULL }, theirs, HTTP_ROUNDS,
		      BENCH_NO_TARGET);
}

/* The events are those that the perf collector counts. */
static void compare_scrapes(void)
{
	if (unshare(CLONE_NEWNET) < 0)
		err(1, "cannot make a network namespace");
	bench_shell((char[]){ "ip link set lo up" });

	const struct bench_mount *mount = bench_mount(NULL);

	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_ONLN); cpu++)
		bench_write(
			"ctl", "core%04ld set %s; enable\n", cpu,
			"context-switches,cpu-migrations,major-faults,minor-faults,page-faults");
	compare_with_plain_file(mount);
	compare_with_perf_collector(mount);
}

int main(void)
{
	if (geteuid() != 0)
		bench_skip("needs root");
	if (system("command -v prometheus-node-exporter >/dev/null") != 0)
		puts("not compared: needs prometheus-node-exporter");
	else
		compare_scrapes();
	measure_growth();
	measure_cpu_banks();
	return bench_status();
}
