/*
 * stress ROUNDS CGROUP DROP_IN: run in a mount whose configuration has the file DROP_IN. Readers,
 * writers, reloads, restarts, mkdir and rmdir, clones and killed clients all go at once, until the
 * slowest has done its rounds. No count may step back.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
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

static const char *cgroup, *drop_in;
static bool has_btf;
static long rounds;
static atomic_int unfinished;
static const char *const files[] = {
	"stat",	     "stat.json", "stat.csv",	   "percpu",	"report", "ctl",      "ctr00",
	"counts",    "watch",	  "watch.json",	   "wait",	"trace",  "profile",  "hot",
	"flame.svg", "diff.svg",  "profile.pb.gz", "perf.data", "top",	  "top.json", "metric/m"
};

/* Banks come and go under the other threads. */
static void allow_races(long result, const char *what)
{
	/* A bank that has been given history has no single samples. */
	if (errno == EOPNOTSUPP && (strstr(what, "/trace") || strstr(what, "/perf.data")))
		return;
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
	static const char *const counts[] = { "core0000/ctr00", "all/ctr00", "all/ctr01",
					      "bank/kept/ctr00" };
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
		"all disable",
		"all enable",
		"all user; enable",
		"all os",
		"all/ctr00 share",
		"all noshare",
		"core0000 enable",
		"core0000 os; noos",
		"core0000 os",
		"all/ctr01 period 9999999",
		"all nosample",
		"all/stat chmod 644",
		"all label a=b",
		"all nolabel",
		"all/ctr00 name switches",
		"all noname",
		"rescan",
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
		"nometric",
		"baseline .",
		"baseline core0000; label team=web",
		"nobaseline; nolabel; nohistory",
		"clear; pid self; set cpu-clock:u; freq 999; stack dwarf; history 1s 3s; enable",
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

/* Loading BPF programs is slow, so most rounds only disturb those that are there. */
static void churn_keys(unsigned *seed)
{
	static const char *const shapes[] = {
		"bank/k clear; cpus all; set cs,faults; metric m = ctr01 / ctr00; by cgroup; "
		"enable",
		"bank/k clear; pid self; set off-cpu,syscalls:sys_enter_getsid; by tid; linger 0s; "
		"enable",
	};
	static const char *const lines[] = { "bank/k reset", "bank/k disable", "bank/k enable" };

	if (has_btf)
		put("ctl", rand_r(seed) % 40 ? PICK(lines, seed) : PICK(shapes, seed));
}

/* bank/r comes, changes and goes, while bank/kept counts on. */
static void reload(unsigned *seed)
{
	static const char *const texts[] = {
		"bank/r mkdir; cpus all; set cs; metric m = 2 * ctr00; label a=b; enable\n",
		"bank/r mkdir; cpus 0; set cpu-clock; freq 99; user; history 1s 3s; baseline "
		"bank/kept; "
		"enable\n",
		"bank/kept label a=c\ngpu0099 enable\n",
	};
	const char *text = PICK(texts, seed);
	char draft[PATH_MAX];

	snprintf(draft, sizeof(draft), "%s.%d", drop_in, gettid());
	FILE *file = fopen(draft, "we");
	if (!file || fputs(text, file) < 0 || fclose(file) != 0 || rename(draft, drop_in) < 0)
		err(2, "%s", draft);
	put("ctl", "reload");
	/* Time for the others to use what it has made. */
	usleep(20000);
}

static void restart(unsigned *seed)
{
	usleep(500000 + (unsigned)rand_r(seed) % 2000000);
	const int fd = open("ctl", O_WRONLY);

	/* On a busy machine, another request may outlast its patience. */
	while (write(fd, "restart", strlen("restart")) < 0)
		if (errno != EBUSY)
			err(1, "restart");
	close(fd);
}

/* Replaces a path in a bank with one in its latest period, if it has any. */
static void find_period(char *path, size_t size)
{
	glob_t found;

	snprintf(strrchr(path, '/'), 32, "/history/*/profile");
	if (glob(path, 0, NULL, &found) == 0)
		snprintf(path, size, "%s", found.gl_pathv[found.gl_pathc - 1]);
	globfree(&found);
}

static void read_files(unsigned *seed)
{
	static const char *const whole[] = { "stat", "stat.json", "ctl", "errors", "metrics.prom" };
	static const char *const banks[] = { "b0", "b1", "b2", "k", "r" };
	char path[96], block[4096];

	snprintf(path, sizeof(path), "bank/%s/%s", PICK(banks, seed), PICK(files, seed));
	if (rand_r(seed) % 8 == 0)
		find_period(path, sizeof(path));
	else if (rand_r(seed) % 4 == 0)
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
		static const char line[] = "pid self; set cs; period 1; interval 1ms; metric m = "
					   "ctr00; baseline .; enable";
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

static const struct part {
	void (*play)(unsigned *seed);
	int cost; /* how many rounds one counts as */
} parts[] = { { read_counts, 1 }, { reconfigure, 1 }, { churn_banks, 2 }, { read_files, 1 },
	      { kill_client, 1 }, { churn_keys, 1 },  { reload, 10 },	  { restart, 50 } };

struct player {
	const struct part *part;
	unsigned seed;
	pthread_t thread;
};

static void *run(void *argument)
{
	struct player *player = argument;

	for (long done = 0; unfinished > 0; done += player->part->cost) {
		player->part->play(&player->seed);
		if (done < rounds && done + player->part->cost >= rounds)
			unfinished--;
	}
	return NULL;
}

int main(int argc, char **argv)
{
	enum {
		PARTS = sizeof(parts) / sizeof(parts[0]),
		PLAYERS = 2 * PARTS
	};
	struct player players[PLAYERS];

	if (argc != 4)
		errx(2, "usage: stress ROUNDS CGROUP DROP_IN");
	rounds = strtol(argv[1], NULL, 10);
	cgroup = argv[2];
	drop_in = argv[3];
	has_btf = access("/sys/kernel/btf/vmlinux", R_OK) == 0;
	unfinished = PLAYERS;
	for (unsigned i = 0; i < PLAYERS; i++) {
		players[i] = (struct player){ .part = &parts[i % PARTS], .seed = i };
		if (pthread_create(&players[i].thread, NULL, run, &players[i]) != 0)
			errx(2, "no thread");
	}
	for (unsigned i = 0; i < PLAYERS; i++)
		pthread_join(players[i].thread, NULL);
	return 0;
}
