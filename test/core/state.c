#include "pmc/base/state.h"

#include "test/support/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	RECORDS = 8
};

static struct error err;

/* Its length and bytes follow from its serial number, so a torn one shows. */
static void code_pattern(struct state_io *io, void *object)
{
	static char bytes[1 << 17];
	uint64_t *serial = object;

	STATE(io, *serial);
	const size_t length = (*serial * 2654435761U) % (*serial % 16 ? 3000 : sizeof(bytes));
	memset(bytes, io->loading ? ~(int)*serial : (int)*serial, length);
	state_bytes(io, bytes, length);
	for (size_t i = 0; io->loading && i < length; i++)
		if (bytes[i] != (char)*serial)
			ck_abort_msg("record %ju is torn", (uintmax_t)io->id);
}

static _Noreturn void check_and_rewrite(int fd, _Atomic uint64_t *saved)
{
	if (state_inherit(fd, &err) < 0)
		_exit(1);
	for (uint64_t id = 0; id < RECORDS; id++) {
		uint64_t serial = 0;

		state_load(RECORD_BANK, id, code_pattern, &serial);
		if (serial != saved[id] && serial != saved[id] + 1)
			_exit(2);
		saved[id] = serial;
	}
	state_set_mode(STATE_LIVE);
	for (uint64_t turn = 0;; turn++) {
		uint64_t serial = saved[turn % RECORDS] + 1;

		state_save(RECORD_BANK, turn % RECORDS, code_pattern, &serial);
		saved[turn % RECORDS] = serial;
		saved[RECORDS]++;
	}
}

START_TEST(each_record_is_old_or_new_after_a_kill)
{
	_Atomic uint64_t *saved =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	ck_assert_int_eq(state_create(&err), 0);
	const int fd = dup(state_descriptor());
	state_destroy();
	srandom(1);
	for (int round = 0; round < 60; round++) {
		const uint64_t goal = saved[RECORDS] + 1 + random() % 100;
		const pid_t child = fork();
		int status;

		if (child == 0)
			check_and_rewrite(fd, saved);
		while (saved[RECORDS] < goal) {
			ck_assert_int_eq(waitpid(child, &status, WNOHANG), 0);
			usleep(100);
		}
		kill(child, SIGKILL);
		waitpid(child, &status, 0);
		ck_assert(WIFSIGNALED(status));
	}
	ck_assert_int_lt(lseek(fd, 0, SEEK_END), 4 << 20);
}

struct sample {
	int negative, fd, *first, *second, *none;
	char *string, *empty, *null, word[8];
};

static void code_sample(struct state_io *io, void *object)
{
	struct sample *sample = object;
	int **pointers[] = { &sample->first, &sample->none, &sample->second };

	STATE(io, sample->negative);
	state_fd(io, &sample->fd);
	for (size_t i = 0; i < 3; i++)
		if (STATE_OBJECT(io, *pointers[i]))
			STATE(io, **pointers[i]);
	state_string(io, &sample->string);
	state_string(io, &sample->empty);
	state_string(io, &sample->null);
	STATE_CHARS(io, sample->word);
}

START_TEST(a_record_comes_back_and_only_its_descriptor_stays)
{
	const int kept = open("/dev/null", O_RDONLY), other = open("/dev/zero", O_RDONLY);
	int shared = 7;
	struct sample before = { -5, kept, &shared, &shared, NULL, "text", "", NULL, "word" };
	static struct sample after;

	ck_assert_int_eq(state_create(&err), 0);
	state_set_mode(STATE_FINAL);
	state_save(RECORD_BANK, 3, code_sample, &before);
	const int fd = dup(state_descriptor());
	state_destroy();
	ck_assert_int_eq(state_inherit(fd, &err), 0);
	ck_assert(!state_load(RECORD_DIR, 3, code_sample, &after));
	ck_assert(state_load(RECORD_BANK, 3, code_sample, &after));
	ck_assert(after.negative == -5 && after.fd == kept && !after.none && !after.null);
	ck_assert(after.first == after.second && after.first != &shared && *after.first == 7);
	ck_assert_str_eq(after.string, "text");
	ck_assert_str_eq(after.empty, "");
	ck_assert_str_eq(after.word, "word");
	/* Check reports through descriptors of its own. */
	for (int own = 3; own < 64; own++)
		if (own != kept && own != other && fcntl(own, F_GETFD) >= 0)
			state_claim(own);
	state_close_unclaimed();
	ck_assert_int_ge(fcntl(kept, F_GETFD), 0);
	ck_assert_int_lt(fcntl(other, F_GETFD), 0);
}

START_TEST(another_file_is_refused)
{
	ck_assert_int_eq(state_inherit(open("/dev/null", O_RDWR), &err), -1);
	ck_assert_int_eq(err.code, EBADMSG);
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, each_record_is_old_or_new_after_a_kill);
	tcase_add_test(tests, a_record_comes_back_and_only_its_descriptor_stays);
	tcase_add_test(tests, another_file_is_refused);
}
