#include "pmc/base/sysfs.h"

#include "pmc/base/number.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Static storage, because a thread blocked in a GPU driver may outlive main. */
static char root[PATH_MAX];

void sysroot_set(const char *directory)
{
	snprintf(root, sizeof(root), "%s", directory);
}

const char *sysroot(void)
{
	return root;
}

__attribute__((format(printf, 3, 0))) static int make_path(char path[PATH_MAX], const char *prefix,
							   const char *format, va_list args)
{
	const size_t used = (size_t)snprintf(path, PATH_MAX, "%s", prefix);

	if (used < PATH_MAX &&
	    (size_t)vsnprintf(path + used, PATH_MAX - used, format, args) < PATH_MAX - used)
		return 0;
	errno = ENAMETOOLONG;
	return -1;
}

__attribute__((format(printf, 4, 0))) static int
read_under(const char *prefix, char *buffer, size_t size, const char *format, va_list args)
{
	char path[PATH_MAX];
	size_t length = 0;
	ssize_t got = 0;

	if (make_path(path, prefix, format, args) < 0)
		return -1;
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	while (length < size && (got = read(fd, buffer + length, size - length)) > 0)
		length += (size_t)got;
	const int code = got < 0 ? errno : EOVERFLOW;
	close(fd);
	if (got < 0 || length == size) {
		errno = code;
		return -1;
	}
	length = strnlen(buffer, length);
	while (length && isspace((unsigned char)buffer[length - 1]))
		length--;
	buffer[length] = '\0';
	return 0;
}

int sysfs_read(char *buffer, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	const int result = read_under(root, buffer, size, format, args);
	va_end(args);
	return result;
}

int file_read(char *buffer, size_t size, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	const int result = read_under("", buffer, size, format, args);
	va_end(args);
	return result;
}

int sysfs_read_number(uint64_t *number, const char *format, ...)
{
	char digits[64];
	va_list args;

	va_start(args, format);
	const int result = read_under(root, digits, sizeof(digits), format, args);
	va_end(args);
	if (result < 0 || number_parse(digits, 0, number))
		return result;
	errno = EINVAL;
	return -1;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

int sysfs_list(struct dirent ***entries, const char *format, ...)
{
	char path[PATH_MAX];
	va_list args;

	*entries = NULL;
	va_start(args, format);
	const int result = make_path(path, root, format, args);
	va_end(args);
	return result < 0 ? -1 : scandir(path, entries, is_visible, versionsort);
}

void sysfs_list_free(struct dirent **entries, int count)
{
	for (int i = 0; i < count; i++)
		free(entries[i]);
	free(entries);
}

bool sysfs_was_absent(void)
{
	return errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG || errno == EISDIR;
}

bool sysfs_has(const char *directory, const char *name)
{
	char path[PATH_MAX];

	return snprintf(path, sizeof(path), "%s%s/%s", sysroot(), directory, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

int entries_visit(struct dirent **entries, int count, entry_visitor *visit, void *context,
		  struct error *err)
{
	int result = 0;

	for (int i = 0; i < count && result == 0; i++)
		result = visit(context, entries[i]->d_name, err);
	sysfs_list_free(entries, count);
	return result;
}

int sysfs_visit(const char *directory, entry_visitor *visit, void *context, struct error *err)
{
	struct dirent **entries;
	const int count = sysfs_list(&entries, "%s", directory);

	if (count < 0 && is_shortage(errno))
		return fail_errno(err, "cannot list %s", directory);
	return entries_visit(entries, count, visit, context, err);
}
