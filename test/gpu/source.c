/* A card through the source interface, on the made-up machine/ with fake_pmu.c. */

#include "gpu/card/card.h"
#include "gpu/card/clients.h"
#include "gpu/gpu.h"
#include "pmc/base/sysfs.h"
#include "pmc/base/timer.h"
#include "pmc/names/names.h"
#include "test/oa/made_up.h"
#include "test/support/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const struct caller root = { .privileged = true };
static const struct gpu_options options;

/* The allocation that brings this to 0 fails. */
static atomic_long countdown;

static bool runs_out(void)
{
	if (--countdown != 0)
		return false;
	errno = ENOMEM;
	return true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*): the linker's names */
__typeof__(malloc) __real_malloc, __wrap_malloc;
__typeof__(calloc) __real_calloc, __wrap_calloc;
__typeof__(realloc) __real_realloc, __wrap_realloc;
__typeof__(reallocarray) __real_reallocarray, __wrap_reallocarray;
__typeof__(strdup) __real_strdup, __wrap_strdup;

void *__wrap_malloc(size_t size)
{
	return runs_out() ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return runs_out() ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size)
{
	return runs_out() ? NULL : __real_realloc(old, size);
}

void *__wrap_reallocarray(void *old, size_t count, size_t size)
{
	return runs_out() ? NULL : __real_reallocarray(old, count, size);
}

char *__wrap_strdup(const char *string)
{
	return runs_out() ? NULL : __real_strdup(string);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*) */

static struct counter *start(const char *name, struct error *err)
{
	struct source *source = gpu_source(0);
	const struct slot_config config = { .event = source->ops->resolve(source, name, &root,
									  err) };
	struct counter *counter =
		config.event ? source->ops->open(source,
						 &(struct counter_spec){ .config = &config }, err)
			     : NULL;

	event_unref(config.event);
	if (!counter || counter->ops->start(counter, err) == 0)
		return counter;
	counter->ops->close(counter);
	return NULL;
}

static void end(struct counter *counter)
{
	counter->ops->stop(counter);
	counter->ops->close(counter);
}

static int read_once(const char *name, struct reading *reading, struct error *err)
{
	struct counter *counter = start(name, err);

	if (!counter)
		return -1;
	const int result = counter->ops->read(counter, ALL_CPUS, reading, err);
	end(counter);
	return result;
}

/* Either fails, or gets everything right. */
static int use_card(struct error *err)
{
	struct source *source = gpu_source(0);
	struct reading busy, temperature;
	struct client_rows clients;
	struct preset preset;

	if (source->ops->preset(source, "default", &preset, err) < 0)
		return -1;
	const int order = strcmp(preset.events.data, "render busy,temperature");
	text_free(&preset.events);
	if (read_once(NULL, &busy, err) < 0 || read_once("temperature", &temperature, err) < 0 ||
	    gpu_clients(source, &root, &clients, err) < 0)
		return -1;
	free(clients.rows);
	return order == 0 && temperature.count == 42000 && clients.count == 2
		       ? 0
		       : (error_set(err, EINVAL, "a wrong answer"), -1);
}

START_TEST(each_allocation_may_fail_and_the_next_try_works)
{
	long failures = 0;

	sysroot_set(source_path("test/gpu/machine"));
	for (long nth = 1, left = 0; left <= 0; nth++) {
		struct error err = { 0 };

		countdown = nth;
		const int cards = gpus_discover(&options, &err);
		const int result = cards == 1 ? use_card(&err) : -1;
		left = atomic_exchange(&countdown, 0);
		if (result < 0) {
			failures++;
			ck_assert_msg(err.code == ENOMEM, "allocation %ld: %s", nth, err.text);
			ck_assert(cards < 0 || use_card(&err) == 0);
		}
		gpus_finish();
		names_finish();
	}
	ck_assert_int_gt(failures, 15);
}
END_TEST

START_TEST(each_allocation_for_a_recording_may_fail)
{
	const struct made_up gpu = { tmpfile(), 0x1912, 10, 0, 7 };
	char path[32];
	const struct gpu_options replay = { .oa_metrics = source_path("test/oa"),
					    .oa_replay = path };
	long nth = 0;

	made_up_opening(&gpu, "RenderBasic", "11111111-1111-1111-1111-111111111111");
	made_up_report(&gpu, &(struct counters){ .time = 1 }, 1);
	made_up_report(&gpu, &(struct counters){ .time = 2 }, 1);
	made_up_closing(&gpu);
	fflush(gpu.out);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(gpu.out));
	for (int cards = -1; cards != 1;) {
		struct error err = { 0 };

		countdown = ++nth;
		cards = gpus_discover(&replay, &err);
		const bool struck = atomic_exchange(&countdown, 0) <= 0;
		ck_assert_int_eq(cards, struck ? -1 : 1);
		ck_assert_msg(cards == 1 || (err.code == ENOMEM && !strstr(err.text, "XML has")),
			      "allocation %ld: %s", nth, err.text);
		gpus_finish();
	}
	ck_assert_int_gt(nth, 50);
	fclose(gpu.out);
}
END_TEST

/* After a suspend, the CPU is unknown. */
START_TEST(a_pmu_is_opened_again_when_a_cpu_leaves)
{
	struct reading reading;
	struct error err;

	sysroot_set(source_path("test/gpu/machine"));
	ck_assert_int_eq(gpus_discover(&options, &err), 1);
	struct counter *counter = start("render busy", &err);
	ck_assert_ptr_nonnull(counter);
	counter->ops->refresh(counter, NO_CPU, &(struct error){ 0 });
	ck_assert_int_eq(counter->ops->read(counter, ALL_CPUS, &reading, &err), 0);
	ck_assert_uint_eq(reading.running_ns, reading.enabled_ns);
	counter->ops->refresh(counter, _i ? ALL_CPUS : 1, &(struct error){ 0 });
	ck_assert_int_eq(counter->ops->read(counter, ALL_CPUS, &reading, &err), 0);
	ck_assert_uint_lt(reading.running_ns, reading.enabled_ns);
	ck_assert_uint_eq(reading.count, 0);
	end(counter);
	gpus_finish();
	names_finish();
}
END_TEST

static atomic_uint samples;

static int count_sample(struct meter_handle *handle, uint64_t *value, struct error *err)
{
	(void)handle;
	(void)err;
	*value = ++samples;
	return 0;
}

START_TEST(a_register_that_wraps_is_sampled_while_nobody_reads)
{
	static const struct meter_ops ops = { .sample = count_sample };
	struct error err;

	sysroot_set(source_path("test/gpu/machine"));
	ck_assert_int_eq(gpus_discover(&options, &err), 1);
	struct source *source = gpu_source(0);
	struct event *energy = source->ops->resolve(source, "energy2_input", &root, &err);
	ck_assert_ptr_nonnull(energy);
	struct meter *meter = energy->detail;
	ck_assert_uint_eq(meter->poll_ns, WRAP_POLL_NS);
	meter->ops = &ops;
	meter->poll_ns = NS_PER_MS;
	event_unref(energy);

	struct counter *counter = start("energy2_input", &err);
	ck_assert_ptr_nonnull(counter);
	while (samples < 5)
		usleep(1000);
	counter->ops->stop(counter);
	const unsigned at_stop = samples;
	usleep(20000);
	ck_assert_uint_eq(samples, at_stop);
	counter->ops->close(counter);
	gpus_finish();
	timers_finish();
	names_finish();
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, each_allocation_may_fail_and_the_next_try_works);
	tcase_add_test(tests, each_allocation_for_a_recording_may_fail);
	tcase_add_loop_test(tests, a_pmu_is_opened_again_when_a_cpu_leaves, 0, 2);
	tcase_add_test(tests, a_register_that_wraps_is_sampled_while_nobody_reads);
}
