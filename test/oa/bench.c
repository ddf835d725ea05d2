/* Reports a second, from a recording to the text of `oa` in a reader's hands. */

#include "test/support/bench.h"
#include "test/oa/made_up.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

enum {
	REPORTS = 100000,
	TARGET_PER_SECOND = 100000,
};

/* Every counter moves, so that every metric has digits to print. */
static void write_recording(int fd, unsigned reports_per_turn)
{
	const struct made_up gpu = { fdopen(fd, "w"), 0x1912, 10, 6, 7 };

	made_up_opening(&gpu, "RenderBasic", "07b25942-d9fd-4fce-bd58-e29abd66b7de");
	for (uint64_t n = 0; n < REPORTS; n++) {
		struct counters counters = made_up_steady(n);

		for (uint64_t i = 1; i < 36; i++)
			counters.a[i] = n * (1000003 + 7919 * i);
		for (uint64_t i = 0; i < 16; i++)
			counters.b_and_c[i] = n * (500009 + 104729 * i);
		made_up_report(&gpu, &counters, 1 + n / reports_per_turn);
	}
	made_up_closing(&gpu);
	fclose(gpu.out);
}

static double reports_per_second(const char *metrics, unsigned reports_per_turn)
{
	char path[] = "/tmp/pmcfs-bench.XXXXXX", options[2 * PATH_MAX], table[] = "gpu0000/oa";
	struct bench_mount *mount;
	double microseconds;

	write_recording(mkstemp(path), reports_per_turn);
	snprintf(options, sizeof(options), "oa-replay=%s,oa-metrics=%s", path, metrics);
	mount = bench_mount(options);
	unlink(path);
	microseconds = bench_time((struct bench_job){ .run = bench_read, .context = table }, 5);
	bench_unmount(mount);
	return REPORTS * 1e6 / microseconds;
}

int main(void)
{
	char metrics[PATH_MAX];

	snprintf(metrics, sizeof(metrics), "%s/../shared/data/gpu/oa-xml", getenv("SOURCE"));
	if (geteuid() != 0 || access(metrics, R_OK) < 0)
		bench_skip("needs root, and Intel's metrics in ../shared/data");
	bench_at_least("OA, a row of 52 metrics every 20 reports", reports_per_second(metrics, 20),
		       "reports/s", TARGET_PER_SECOND);
	/* The worst case, in which the equations and the text outweigh the decoder. */
	bench_figure("OA, a row of 52 metrics for each report", reports_per_second(metrics, 1),
		     "reports/s");
	return bench_status();
}
