/*
 * stress ROUNDS CGROUP: run in a mount. Readers, writers, mkdir and rmdir, clones and killed
 * clients all go at once, until the slowest has done its rounds. No count may step back.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PICK(choices, seed)                                                                        \
	(choices)[(size_t)rand_r(seed) % (sizeof(choices) / sizeof((choices)[0]))]

static const char *cgroup;
static long rounds;
static atomic_int unfinished;
static const char *const files[] = { "stat", "percpu", "report",  "ctl",       "ctr00",	  "watch",
				     "wait", "trace",  "profile", "perf.data", "metric/m" };

/* Banks come and go under the other threads. */
static void allow_races(long result, const char *what)
{
	if (result < 0 && errno != ENOENT && errno != ENODEV && errno != EEXIST &&
	    errno != EAGAIN && errno != ESRCH && errno != ENODATA)
		err(1, "%s", what);
}

static void put(const char *path, const char *line)
{
	const int fd = open(path, O_WRONLY);

	allow_races(fd < 0 ? -1 : write(fd, line, strlen(line)), line);
	close(fd);
}

static void read_counts(unsigned *seed)
{
	static const char *const counts[] = { "core0000/ctr00", "all/ctr00", "all/ctr01" };
	const char *path = PICK(counts, seed);
	const int fd = open(path, O_RDONLY);
	unsigned long long last = 0;

	for (int i = 0; i < 20; i++) {
		char digits[32] = "";

		if (pread(fd, digits, sizeof(digits) - 1, 0) <= 0)
			err(1, "%s", path);
		const unsigned long long count = strtoull(digits, NULL, 16);
		if (count < last)
			errx(1, "%s stepped back from %llu to %llu", path, last, count);
		last = count;
	}
	close(fd);
}

static void reconfigure(unsigned *seed)
{
	static const char *const lines[] = {
		"all disable",	    "all enable",
		"all user; enable", "all os",
		"all/ctr00 share",  "all noshare",
		"core0000 enable",  "core0000 os; noos",
		"core0000 os",	    "all/ctr01 period 9999999",
		"all nosample",	    "all/stat chmod 644",
	};

	put("ctl", PICK(lines, seed));
}

static void churn_banks(unsigned *seed)
{
	static const char *const lines[] = {
		"cpus all; set cs,faults; alarm 5; enable",
		"pid self; set syscalls:sys_enter_getsid; period 1; enable",
		"interval 1ms; reset",
		"disable",
		"clear",
		"metric m = cs / (faults + migrations + duration_time)",
		"nometric"
	};
	char path[64], line[256];
	const int bank = rand_r(seed) % 3;

	snprintf(path, sizeof(path), "bank/b%d", bank);
	allow_races(rand_r(seed) % 4 ? mkdir(path, 0755) : rmdir(path), path);
	snprintf(path, sizeof(path), "bank/b%d/ctl", bank);
	snprintf(line, sizeof(line), "cgroup %s/leaf; set cs; enable", cgroup);
	put(path, rand_r(seed) % 5 ? PICK(lines, seed) : line);
	snprintf(line, sizeof(line), "%s/leaf", cgroup);
	allow_races(rand_r(seed) % 2 ? mkdir(line, 0755) : rmdir(line), line);
	syscall(SYS_getsid, 0);
}

static void read_files(unsigned *seed)
{
	static const char *const whole[] = { "stat", "ctl", "errors", "metrics.prom" };
	char path[64], block[4096];

	snprintf(path, sizeof(path), "bank/b%d/%s", rand_r(seed) % 3, PICK(files, seed));
	if (rand_r(seed) % 4 == 0)
		snprintf(path, sizeof(path), "%s", PICK(whole, seed));
	struct pollfd file = { open(path, O_RDONLY | O_NONBLOCK), POLLIN, 0 };
	allow_races(file.fd, path);
	for (int i = 0; i < 2 && file.fd >= 0; i++) {
		poll(&file, 1, 1);
		allow_races(read(file.fd, block, sizeof(block)), path);
	}
	close(file.fd);
}

static void kill_client(unsigned *seed)
{
	const char *file = PICK(files, seed);
	const pid_t child = fork();

	if (child == 0) {
		static const char line[] =
			"pid self; set cs; period 1; interval 1ms; metric m = ctr00; enable";
		char name[32] = "", path[64], block[4096];

		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close_range(3, ~0U, 0);
		const int clone = open("bank/clone", O_RDWR);
		if (read(clone, name, sizeof(name) - 1) <= 0 ||
		    write(clone, line, strlen(line)) < 0)
			_exit(1);
		snprintf(path, sizeof(path), "bank/%.*s/%s", (int)strcspn(name, "\n"), name, file);
		const int fd = open(path, O_RDONLY);
		ssize_t got = fd < 0 ? -1 : 1;
		while (got > 0)
			got = read(fd, block, sizeof(block));
		if (got < 0) {
			warn("%s", path);
			_exit(1);
		}
		pause();
	}
	int status = 0;
	usleep((unsigned)rand_r(seed) % 30000);
	if (child < 0 || kill(child, SIGKILL) < 0 || waitpid(child, &status, 0) < 0 ||
	    !WIFSIGNALED(status))
		errx(1, "a client failed before it was killed");
}

struct player {
	void (*play)(unsigned *seed);
	unsigned seed;
	pthread_t thread;
};

static void *run(void *argument)
{
	struct player *player = argument;

	for (long round = 1; unfinished > 0; round++) {
		player->play(&player->seed);
		if (round == rounds)
			unfinished--;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	static void (*const parts[])(unsigned *) = { read_counts, reconfigure, churn_banks,
						     read_files, kill_client };
	enum {
		PARTS = sizeof(parts) / sizeof(parts[0]),
		PLAYERS = 2 * PARTS
	};
	struct player players[PLAYERS];

	if (argc != 3)
		errx(2, "usage: stress ROUNDS CGROUP");
	rounds = strtol(argv[1], NULL, 10);
	cgroup = argv[2];
	unfinished = PLAYERS;
	for (unsigned i = 0; i < PLAYERS; i++) {
		players[i] = (struct player){ .play = parts[i % PARTS], .seed = i };
		if (pthread_create(&players[i].thread, NULL, run, &players[i]) != 0)
			errx(2, "no thread");
	}
	for (unsigned i = 0; i < PLAYERS; i++)
		pthread_join(players[i].thread, NULL);
	return 0;
}
