#include "pmc/base/procfs.h"

#include "pmc/base/number.h"
#include "pmc/base/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

char *proc_read(int directory, const char *path, uid_t *owner)
{
	const int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	struct text text = { 0 };
	struct stat file;

	if (fd < 0)
		return NULL;
	if (!text_read(&text, fd, SIZE_MAX) || text.failed || (owner && fstat(fd, &file) < 0)) {
		const int code = text.failed ? ENOMEM : errno;

		text_free(&text);
		close(fd);
		errno = code;
		return NULL;
	}
	close(fd);
	if (owner)
		*owner = file.st_uid;
	return text.data;
}

const char *proc_format_path(char path[PROC_PATH_SIZE], pid_t thread, const char *name)
{
	snprintf(path, PROC_PATH_SIZE, "/proc/%d/%s", thread, name);
	return path;
}

int proc_open(pid_t thread)
{
	return open(PROC_PATH(thread, ""), O_PATH | O_DIRECTORY | O_CLOEXEC);
}

char *status_read(pid_t thread)
{
	return proc_read(AT_FDCWD, PROC_PATH(thread, "status"), NULL);
}

bool proc_is_own(int proc, const char *self)
{
	char link[16] = "";
	uint64_t pid;

	return readlinkat(proc, self, link, sizeof(link) - 1) > 0 && number_parse(link, 10, &pid) &&
	       pid == (uint64_t)getpid();
}

int proc_fail(pid_t thread, struct error *err)
{
	if (errno == ENOENT || errno == ESRCH)
		return fail(err, ESRCH, "process %d has exited", thread);
	if (errno == EACCES)
		return fail(err, EACCES,
			    "the kernel does not let pmcfs inspect process %d; run pmcfs with "
			    "CAP_SYS_PTRACE",
			    thread);
	return fail_errno(err, "cannot inspect process %d", thread);
}

size_t status_numbers(const char *status, const char *key, int base, uint64_t *numbers, size_t max)
{
	char label[32];
	size_t count = 0;

	/* The kernel escapes newlines in Name:, so a comm cannot forge a line. */
	snprintf(label, sizeof(label), "\n%s:", key);
	const char *at = strstr(status, label);
	if (!at)
		return 0;
	at += strlen(label);
	while (count < max && (at = number_scan(at + strspn(at, " \t"), base, &numbers[count])))
		count++;
	return count;
}

uint64_t status_number(const char *status, const char *key, int base)
{
	uint64_t number = 0;

	return status_numbers(status, key, base, &number, 1) ? number : 0;
}

pid_t proc_next_id(DIR *directory)
{
	uint64_t id;

	for (const struct dirent *entry; (entry = readdir(directory));)
		if (number_parse(entry->d_name, 10, &id))
			return (pid_t)id;
	return 0;
}
