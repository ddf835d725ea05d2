#include "gpu/leftovers.h"

#include "pmc/base/array.h"

#include <dirent.h>
#include <fnmatch.h>
#include <limits.h>
#include <unistd.h>

/* By whether they are NVIDIA's. */
static struct leftover_files {
	const char *pattern;
	int *fds;
	size_t count;
	atomic_int awaited_cards;
} groups[] = { { .pattern = "*@(/dev/dri/|i915_perf|xe_oa|xe_observation)*" },
	       { .pattern = "*/dev/nvidia*" } };
static bool are_claimed;

static struct leftover_files *group_of(const struct card *card)
{
	return &groups[card_driver_is(card, "nvidia")];
}

void leftovers_claim(struct card *const *cards, size_t count)
{
	DIR *directory = count ? opendir("/proc/self/fd") : NULL;
	char path[PATH_MAX];

	if (!directory)
		return;
	for (size_t i = 0; i < count; i++)
		group_of(cards[i])->awaited_cards++;
	groups[0].awaited_cards = groups[0].awaited_cards > 0;
	for (const struct dirent *entry; (entry = readdir(directory));) {
		const ssize_t length =
			readlinkat(dirfd(directory), entry->d_name, path, sizeof(path) - 1);
		const int fd = (int)strtol(entry->d_name, NULL, 10);

		path[length < 0 ? 0 : length] = '\0';
		for (struct leftover_files *at = groups; at < groups + ARRAY_LEN(groups); at++)
			if (at->awaited_cards && state_is_unclaimed(fd) &&
			    fnmatch(at->pattern, path, FNM_EXTMATCH) == 0 &&
			    ARRAY_GROW(at->fds, at->count))
				state_claim(at->fds[at->count++] = fd);
	}
	closedir(directory);
	are_claimed = true;
}

static void run_close(struct work_item *item)
{
	struct leftover_files *group = group_of(CONTAINER_OF(item, struct card, close_leftovers));

	if (--group->awaited_cards != 0)
		return;
	for (size_t i = 0; i < group->count; i++)
		close(group->fds[i]);
	free(group->fds);
}

void leftovers_close(struct card *const *cards, size_t count)
{
	for (size_t i = 0; are_claimed && i < count; i++) {
		cards[i]->close_leftovers.run = run_close;
		/* If the thread cannot start now, the item waits until it does. */
		if (group_of(cards[i])->count > 0) {
			workqueue_start(&cards[i]->queue, &(struct error){ 0 });
			workqueue_post(&cards[i]->queue, &cards[i]->close_leftovers, 0);
		}
	}
	are_claimed = false;
}
