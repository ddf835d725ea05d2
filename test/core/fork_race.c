/*
 * fork_race BANK ROUNDS: writes to a mounted bank of getpgid calls while threads are being created
 * flat out. Those threads then make calls, of which all or none must count.
 */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MAX_THREADS = 200
};

static atomic_bool written;
static atomic_int created;
static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

static void *call_later(void *unused)
{
	pthread_rwlock_rdlock(&gate);
	syscall(SYS_getpgid, 0);
	pthread_rwlock_unlock(&gate);
	return unused;
}

static void *create_threads(void *unused)
{
	pthread_t threads[MAX_THREADS];

	while (created < MAX_THREADS && !written &&
	       pthread_create(&threads[created], NULL, call_later, NULL) == 0)
		created++;
	for (int i = 0; i < created; i++)
		pthread_join(threads[i], NULL);
	return unused;
}

static unsigned long long read_count(void)
{
	char text[32] = "";
	const int fd = open("ctr00", O_RDONLY);

	if (fd < 0 || read(fd, text, sizeof(text) - 1) <= 0)
		err(1, "ctr00");
	close(fd);
	return strtoull(text, NULL, 16);
}

int main(int argc, char **argv)
{
	static const char *const lines[] = { "enable\n", "reset\n", "disable\n" };
	const int ctl = argc == 3 && chdir(argv[1]) == 0 ? open("ctl", O_WRONLY) : -1;
	pthread_t creator;

	if (ctl < 0 || dprintf(ctl, "pid self\n") < 0)
		errx(2, "usage: fork_race BANK ROUNDS");
	for (int round = 0; round < atoi(argv[2]); round++) {
		const char *line = lines[round % 3];

		written = false;
		created = 0;
		pthread_rwlock_wrlock(&gate);
		pthread_create(&creator, NULL, create_threads, NULL);
		while (created < 2)
			usleep(10);
		if (write(ctl, line, strlen(line)) < 0)
			err(1, "%s", line);
		written = true;
		const unsigned long long before = read_count();
		pthread_rwlock_unlock(&gate);
		pthread_join(creator, NULL);
		const unsigned long long counted = read_count() - before;
		if (counted != (*line == 'd' ? 0 : (unsigned)created))
			errx(1, "round %d: %llu of %d calls counted after %s", round, counted,
			     created, line);
	}
	return 0;
}
