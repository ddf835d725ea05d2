#include "fs/files/prom_daemon.h"

#include "fs/ctl/config_status.h"
#include "fs/ctl/hotplug.h"
#include "fs/tree/refusals.h"
#include "fs/tree/tree.h"
#include "pmc/base/number.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

struct restart_counts restarts;

static void add_value(struct text lines[FAMILY_COUNT], enum prom_family_id family, uint64_t value)
{
	text_add(&lines[family], prom_families[family].name);
	text_add(&lines[family], " ");
	text_add_decimal(&lines[family], value);
	text_add(&lines[family], "\n");
}

static void add_restarts(struct text lines[FAMILY_COUNT], const char *cause, uint64_t count)
{
	text_printf(&lines[FAMILY_RESTARTS], "%s{cause=\"%s\"} %ju\n",
		    prom_families[FAMILY_RESTARTS].name, cause, (uintmax_t)count);
}

/* From Linux 6.2 the directory's size is the count, which takes no descriptor and no listing. */
static bool count_descriptors(uint64_t limit, uint64_t *count)
{
	struct stat status;

	*count = stat("/proc/self/fd", &status) == 0 ? (uint64_t)status.st_size : 0;
	if (*count > 0)
		return true;
	DIR *listing = opendir("/proc/self/fd");
	if (!listing) {
		*count = limit;
		return errno == EMFILE;
	}
	for (const struct dirent *entry; (entry = readdir(listing));)
		*count += entry->d_name[0] != '.';
	--*count; /* the listing's own */
	closedir(listing);
	return true;
}

static bool read_resident_pages(uint64_t *pages)
{
	const int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
	char sizes[200] = "";

	if (fd < 0)
		return false;
	const char *second = read(fd, sizes, sizeof(sizes) - 1) > 0 ? strchr(sizes, ' ') : NULL;
	close(fd);
	return second && number_scan(second + 1, 10, pages);
}

/* A value that cannot be read is left out, since a daemon in trouble must still be scraped. */
void prom_add_daemon(struct text lines[FAMILY_COUNT])
{
	const struct config_status config = config_status();
	struct dir *root = tree_find("");
	struct rlimit limit = { 0 };
	uint64_t value;

	getrlimit(RLIMIT_NOFILE, &limit);
	add_value(lines, FAMILY_MAX_FDS, limit.rlim_cur);
	if (count_descriptors(limit.rlim_cur, &value))
		add_value(lines, FAMILY_OPEN_FDS, value);
	if (read_resident_pages(&value))
		add_value(lines, FAMILY_MEMORY, value * (uint64_t)getpagesize());
	if (root)
		add_value(lines, FAMILY_START_TIME, (uint64_t)root->created);
	add_restarts(lines, "command", restarts.commands);
	add_restarts(lines, "crash", restarts.crashes);
	add_restarts(lines, "hang", restarts.hangs);
	add_value(lines, FAMILY_REFUSALS, refusals_total());
	add_value(lines, FAMILY_FAILED_LINES, config.failed_lines);
	add_value(lines, FAMILY_WAITING_LINES, hotplug_count_lines());
	add_value(lines, FAMILY_RELOAD_FAILED, config.reload_failure.code != 0);
	dir_unref(root);
}
