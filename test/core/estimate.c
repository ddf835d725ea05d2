#include "pmc/perf/estimate.h"

#include "pmc/base/clock.h"
#include "test/support/unit.h"

#include <stdlib.h>

#define TURN_NS (4 * NS_PER_MS)

/* Plays turns of the kernel's rotation, with about `rate` events in each. Returns their sum. */
static uint64_t play(struct estimate *estimate, struct totals *totals, int turns, int every,
		     uint64_t rate, unsigned *seed)
{
	uint64_t truth = 0;

	for (int turn = 0; turn < turns; turn++) {
		const uint64_t events = rate * (90 + (unsigned)rand_r(seed) % 21) / 100;
		const uint64_t before = estimate->count;

		truth += events;
		totals->enabled_ns += TURN_NS;
		if (turn % every == 0) {
			totals->running_ns += TURN_NS;
			totals->value += events;
		}
		if (rand_r(seed) % 4 == 0 || turn == turns - 1)
			estimate_update(estimate, totals);
		ck_assert_uint_ge(estimate->count, before);
	}
	return truth;
}

START_TEST(an_estimate_is_close_and_never_falls)
{
	struct estimate estimate = { 0 };
	struct totals totals = { 0 };
	unsigned seed = (unsigned)_i;
	/* Scaling the whole by its average coverage would be a third short. */
	uint64_t truth = play(&estimate, &totals, 10000, 1, 1000, &seed);

	truth += play(&estimate, &totals, 30000, 3, 10000000, &seed);
	ck_assert_double_eq_tol((double)estimate.count / (double)truth, 1, 0.01);
}
END_TEST

START_TEST(full_coverage_is_exact)
{
	struct estimate estimate = { 0 };
	struct totals totals = { 0 };
	unsigned seed = 1;
	const uint64_t truth = play(&estimate, &totals, 1000, 1, UINT64_C(1) << 52, &seed);

	ck_assert_uint_eq(estimate.count, truth);
}
END_TEST

START_TEST(an_ended_span_adds_nothing_later)
{
	struct estimate estimate = { 0 };
	struct totals totals = { 0 };
	unsigned seed = 1;

	play(&estimate, &totals, 100, 2, 1000000, &seed);
	estimate_end_span(&estimate);
	const uint64_t before = estimate.count;
	play(&estimate, &totals, 100, 10, 0, &seed);
	ck_assert_uint_eq(estimate.count, before);
	ck_assert(!estimate_is_stale(&estimate));
	totals.enabled_ns += 2 * NS_PER_S;
	estimate_update(&estimate, &totals);
	ck_assert(estimate_is_stale(&estimate));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, an_estimate_is_close_and_never_falls, 0, 3);
	tcase_add_test(tests, full_coverage_is_exact);
	tcase_add_test(tests, an_ended_span_adds_nothing_later);
}
