#include "pmc/base/clock.h"
#include "pmc/base/thread.h"
#include "test/support/unit.h"

#include <errno.h>
#include <unistd.h>

START_TEST(a_kick_ends_a_call_that_would_be_restarted)
{
	timer_t timer;
	int ends[2];
	char byte;

	ck_assert_int_eq(pipe(ends), 0);
	ck_assert_int_eq(thread_kick_every(20 * NS_PER_MS, &timer), 0);
	const ssize_t got = read(ends[0], &byte, 1);
	const int code = errno;
	timer_delete(timer);
	ck_assert_int_eq(got, -1);
	ck_assert_int_eq(code, EINTR);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_kick_ends_a_call_that_would_be_restarted);
}
