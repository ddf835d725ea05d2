/* The table of the threads whose samples a user may have. */

#include "pmc/sample/admission.h"

#include "pmc/base/clock.h"
#include "pmc/sample/sideband_format.h"
#include "test/support/unit.h"

#include <sys/prctl.h>
#include <unistd.h>

enum {
	USER = 54321,
	UNUSED_TID = 1 << 22, /* PID_MAX_LIMIT */
};

START_TEST(threads_that_go_without_an_exit_record_are_forgotten)
{
	struct admission admission;
	pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	if (getuid() == 0)
		ck_assert(setgid(USER) == 0 && setuid(USER) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
	admission_init(&admission, &(struct caller){ .uid = getuid(), .gid = getgid() }, NULL);
	admission_add_process(&admission, getpid());
	pthread_mutex_lock(&lock);
	admission_run_checks(&admission, &lock);
	for (pid_t tid = UNUSED_TID; tid < UNUSED_TID + 20000; tid++) {
		const uint64_t time_ns = clock_now_ns();
		const struct fork_record record = { .header.type = PERF_RECORD_FORK,
						    .tid = tid,
						    .parent_tid = getpid() };

		admission_record(&admission, &record.header, time_ns);
		admission_prune(&admission, time_ns);
		/* Its samples may still be in the rings. */
		ck_assert(admission_covers(&admission, tid, time_ns));
	}
	ck_assert_uint_lt(admission.threads.count, 2000);
	ck_assert(admission_covers(&admission, getpid(), clock_now_ns()));
	admission_clear(&admission);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, threads_that_go_without_an_exit_record_are_forgotten);
}
