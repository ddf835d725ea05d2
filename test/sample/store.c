/* Sample logs, the reader and the replay against simple models, and rare kernel records. */
#include "pmc/base/clock.h"
#include "pmc/sample/decode.h"
#include "pmc/sample/proc_scan.h"
#include "pmc/sample/tracker.h"
#include "pmc/symbol/reader.h"
#include "test/support/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	LOGS = 5,
	EVENTS = 30000,
	PIDS = 6,
	PAGES = 12,
	SIDEBANDS = 2000,
};

static unsigned random_below(unsigned *seed, unsigned below)
{
	/* NOLINTNEXTLINE(cert-msc30-c,cert-msc50-cpp): it is seeded */
	return (unsigned)rand_r(seed) % below;
}

struct log_totals {
	uint64_t samples, lost, time_ns;
};

/* Each sample's frames repeat its time, so that a torn or misplaced one shows. */
static void add_or_lose(struct sample_log *log, uint64_t time_ns, unsigned *seed,
			struct log_totals *written)
{
	const unsigned depth = 1 + random_below(seed, 40);
	struct sample *sample = calloc(1, sample_size(depth));

	ck_assert_ptr_nonnull(sample);
	*sample = (struct sample){ .time_ns = time_ns, .tid = 7, .depth = depth };
	for (unsigned i = 0; i < depth; i++)
		sample->frames[i] = time_ns;
	if (sample_log_add(log, sample, random_below(seed, 10) ? UINT64_MAX : log->bytes)) {
		written->samples++;
	} else {
		sample_log_lose(log, 1, time_ns);
		written->lost++;
	}
	free(sample);
}

static void read_some(struct sample_reader *reader, struct sample_log **logs, unsigned most,
		      struct log_totals *seen)
{
	struct span spans[LOGS];
	const struct recording recording = { .spans = spans, .span_count = LOGS };
	struct reader_entry entry;
	struct error err;
	bool valid = true;

	for (size_t i = 0; i < LOGS; i++)
		spans[i] = sample_log_span(logs[i]);
	ck_assert_int_eq(reader_load(reader, &recording, &err), 0);
	while (most-- && reader_next(reader, NEVER, &entry, &err) == 1) {
		valid &= entry.time_ns >= seen->time_ns;
		valid &= !entry.sample ||
			 entry.sample->frames[entry.sample->depth - 1] == entry.time_ns;
		*seen = (struct log_totals){ seen->samples + !entry.lost, seen->lost + entry.lost,
					     entry.time_ns };
	}
	ck_assert(valid);
	for (size_t i = 0; i < LOGS; i++)
		sample_log_unref(logs[i]);
}

START_TEST(a_reader_sees_each_sample_and_loss_once_in_order)
{
	unsigned seed = (unsigned)_i;
	struct log_totals written = { 0 }, seen = { 0 };
	struct sample_log *logs[LOGS];
	struct sample_reader reader;

	reader_init(&reader);
	for (int cpu = 0; cpu < LOGS; cpu++)
		logs[cpu] = sample_log_create(&(struct sample_source){ 0 }, cpu);
	for (uint64_t time_ns = 1; time_ns <= EVENTS; time_ns++) {
		add_or_lose(logs[random_below(&seed, LOGS)], time_ns, &seed, &written);
		if (random_below(&seed, 100) == 0)
			read_some(&reader, logs, random_below(&seed, 300), &seen);
	}
	read_some(&reader, logs, 2 * EVENTS, &seen);
	ck_assert_uint_eq(seen.samples, written.samples);
	ck_assert_uint_eq(seen.lost, written.lost);
	ck_assert_uint_gt(seen.lost, 0);
	reader_free(&reader);
	for (size_t i = 0; i < LOGS; i++)
		sample_log_unref(logs[i]);
}
END_TEST

START_TEST(a_detached_span_keeps_its_samples_and_no_later_ones)
{
	static const uint64_t counts[] = { 0, 1, EVENTS / 3 };
	unsigned seed = 1;
	struct log_totals written = { 0 };
	struct sample_log *log = sample_log_create(&(struct sample_source){ 0 }, 0);
	uint64_t shared = 0, copied = 0, time_ns = 1, seen = 0;

	while (time_ns <= counts[_i])
		add_or_lose(log, time_ns++, &seed, &written);
	const uint64_t samples = written.samples, bytes = log->bytes;
	struct span span = sample_log_span(log);
	ck_assert(span_detach(&span, &shared, &copied));
	ck_assert_uint_ge(shared + copied, bytes);
	ck_assert_uint_le(shared + copied, bytes + bytes / 100 + sizeof(*log));
	while (time_ns <= EVENTS)
		add_or_lose(log, time_ns++, &seed, &written);
	void *later = (void *)log->now.end.chunk;
	sample_log_unref(log);
	ck_assert_msg(msync(later, 1, MS_ASYNC) < 0, "the later samples are still mapped");

	struct sample_pos pos = { 0 };
	for (const struct sample *sample; (sample = span_next(&span, &pos));)
		seen += !sample->is_loss && sample->frames[sample->depth - 1] == sample->time_ns;
	ck_assert_uint_eq(seen, samples);
	void *first = span.log->first;
	sample_log_unref(span.log);
	ck_assert(!first || msync(first, 1, MS_ASYNC) < 0);
}
END_TEST

/* For each process and page, the time of the sideband record that mapped it, or 0. */
typedef uint64_t page_model[PIDS][PAGES];

static struct sideband random_sideband(unsigned *seed, uint64_t time_ns)
{
	static const struct dso dso = { .kind = DSO_FILE };
	const pid_t pid = (pid_t)random_below(seed, PIDS),
		    other = (pid + 1 + (pid_t)random_below(seed, PIDS - 1)) % PIDS;
	const uint64_t first = random_below(seed, PAGES),
		       end = first + 1 + random_below(seed, PAGES - (unsigned)first);
	const unsigned kind = random_below(seed, 100);
	struct sideband sideband = { time_ns, .kind = kind ? SIDEBAND_EXEC : SIDEBAND_GAP,
				     .pid = pid, .tid = pid };

	if (kind > 30) {
		sideband.kind = SIDEBAND_MAP;
		sideband.mapping = (struct mapping){ first << 12, end << 12, time_ns, 0, &dso };
	} else if (kind > 10) {
		sideband.kind = SIDEBAND_FORK;
		sideband.parent.pid = sideband.parent.tid = other;
	}
	return sideband;
}

static void apply_to_model(page_model pages, const struct sideband *sideband)
{
	if (sideband->kind == SIDEBAND_GAP)
		memset(pages, 0, sizeof(page_model));
	else if (sideband->kind == SIDEBAND_EXEC)
		memset(pages[sideband->pid], 0, sizeof(*pages));
	else if (sideband->kind == SIDEBAND_FORK)
		memcpy(pages[sideband->pid], pages[sideband->parent.pid], sizeof(*pages));
	else
		for (uint64_t at = sideband->mapping.start; at < sideband->mapping.end;
		     at += 1 << 12)
			pages[sideband->pid][at >> 12] = sideband->time_ns;
}

static bool agrees(struct replay *replay, page_model pages)
{
	for (pid_t pid = 0; pid < PIDS; pid++)
		for (uint64_t page = 0; page < PAGES; page++) {
			const struct mapping *found =
				replay_find(replay, replay_space(replay, pid), (page << 12) + 5)
					.mapping;

			if ((found ? found->offset : 0) != pages[pid][page])
				return false;
		}
	return true;
}

START_TEST(a_replay_knows_each_page_at_each_time_whatever_the_order_of_sidebands)
{
	static struct sideband sidebands[SIDEBANDS];
	unsigned seed = (unsigned)_i;
	struct history *history = history_create();
	struct replay *replay = replay_create(history);
	page_model pages = { 0 };

	for (size_t i = 0; i < SIDEBANDS; i++)
		sidebands[i] = random_sideband(&seed, i + 1);
	for (size_t i = 0; i < SIDEBANDS; i++)
		ck_assert(history_add(history, &sidebands[i * 7 % SIDEBANDS]));
	ck_assert(replay_extend(replay, SIDEBANDS / 3) && replay_extend(replay, SIDEBANDS));
	for (size_t i = 0; i < SIDEBANDS; i++) {
		apply_to_model(pages, &sidebands[i]);
		ck_assert(replay_advance(replay, i + 1) && agrees(replay, pages));
	}
	replay_destroy(replay);
	history_unref(history);
}
END_TEST

static void track_mapping(struct tracker *tracker, pid_t pid, uint64_t time_ns)
{
	const struct {
		struct perf_event_header header;
		pid_t pid, tid;
		uint64_t start, length, unused[5];
		char name[8];
		uint64_t time_ns;
	} record = { { PERF_RECORD_MMAP2, 0, sizeof(record) },
		     pid,
		     pid,
		     4096,
		     4096,
		     { 0 },
		     "[vdso]",
		     time_ns };

	tracker_record(tracker, &record.header);
}

/* The kernel reports pid 0 for every process outside the daemon's PID namespace. */
START_TEST(only_a_process_with_a_positive_pid_has_mappings)
{
	struct tracker tracker;

	tracker_init(&tracker);
	tracker.max_bytes = UINT64_MAX;
	track_mapping(&tracker, _i, 1);
	ck_assert(tracker_is_current(&tracker));
	ck_assert_uint_eq(tracker.history->count, _i > 0);
	tracker_clear(&tracker);
}
END_TEST

START_TEST(a_full_history_stops_growing_and_records_a_gap)
{
	struct tracker tracker;

	tracker_init(&tracker);
	tracker.max_bytes = 4096;
	for (uint64_t time_ns = 1; time_ns <= 1000; time_ns++)
		track_mapping(&tracker, getpid(), time_ns);
	const size_t kept = tracker.history->count;
	ck_assert_uint_le(kept, 4096 / sizeof(struct sideband));
	ck_assert(!tracker_is_current(&tracker));

	tracker.max_bytes *= 2;
	ck_assert(tracker_is_current(&tracker));
	struct replay *replay = replay_create(tracker.history);
	ck_assert(replay_extend(replay, tracker.history->count) && replay_advance(replay, kept));
	ck_assert_ptr_nonnull(replay_find(replay, replay_space(replay, getpid()), 4096).mapping);
	ck_assert(replay_advance(replay, kept + 1));
	ck_assert_ptr_null(replay_find(replay, replay_space(replay, getpid()), 4096).mapping);
	replay_destroy(replay);
	tracker_clear(&tracker);
}
END_TEST

START_TEST(a_proc_snapshot_is_empty_for_another_user)
{
	const bool is_owner = _i == 0;
	const struct caller caller = { .uid = getuid() + !is_owner, .gid = getgid() };
	struct proc_snapshot snapshot;

	ck_assert(proc_snapshot_take(&snapshot, getpid(), &caller));
	ck_assert_int_eq(snapshot.thread_count > 0, is_owner);
	ck_assert_int_eq(snapshot.region_count > 0, is_owner);
	proc_snapshot_free(&snapshot);
}
END_TEST

#define KERNEL_ADDRESS UINT64_C(0xffffffff81000000)

/* The fields are in the order that linux/perf_event.h gives. */
static const struct sample *decode_stack(uint16_t mode, uint64_t address, uint64_t user_frames)
{
	static union sample_buffer buffer;
	const struct perf_event_attr attr = { .sample_type = decode_sample_type(false, true) };
	struct {
		struct perf_event_header header;
		uint64_t address, ids, time_ns, length, chain[2 * MAX_DEPTH];
	} record = { { PERF_RECORD_SAMPLE, mode, 0 },
		     address,
		     .length = 1 + user_frames,
		     .chain = { (uint64_t)PERF_CONTEXT_USER } };

	for (uint64_t i = 1; i <= user_frames; i++)
		record.chain[i] = i;
	decode_sample(&buffer, NULL, &record.header, &attr);
	return &buffer.sample;
}

START_TEST(skid_and_guest_addresses_count_as_kernel_frames)
{
	const struct sample *late = decode_stack(PERF_RECORD_MISC_USER, KERNEL_ADDRESS, 2);

	ck_assert(late->kernel_depth == 1 && late->depth == 3 && !late->in_guest);
	const struct sample *guest = decode_stack(PERF_RECORD_MISC_GUEST_USER, 0x1000, 2);
	ck_assert(guest->kernel_depth == 1 && guest->depth == 1 && guest->in_guest);
}
END_TEST

START_TEST(a_deep_stack_keeps_its_innermost_frames)
{
	const struct sample *sample = decode_stack(PERF_RECORD_MISC_USER, 1, 2000);

	ck_assert_uint_eq(sample->depth, 1023);
	ck_assert_uint_eq(sample->frames[1022], 1023);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_reader_sees_each_sample_and_loss_once_in_order, 0, 3);
	tcase_add_loop_test(tests, a_detached_span_keeps_its_samples_and_no_later_ones, 0, 3);
	tcase_add_loop_test(
		tests, a_replay_knows_each_page_at_each_time_whatever_the_order_of_sidebands, 0, 3);
	tcase_add_loop_test(tests, only_a_process_with_a_positive_pid_has_mappings, -1, 2);
	tcase_add_test(tests, a_full_history_stops_growing_and_records_a_gap);
	tcase_add_loop_test(tests, a_proc_snapshot_is_empty_for_another_user, 0, 2);
	tcase_add_test(tests, skid_and_guest_addresses_count_as_kernel_frames);
	tcase_add_test(tests, a_deep_stack_keeps_its_innermost_frames);
}
