#include "pmc/event/memo.h"

#include "pmc/base/rodata.h"
#include "pmc/base/thread.h"
#include "pmc/event/pmu.h"

#include <pthread.h>

static struct memo_entry {
	pthread_mutex_t lock;
	bool valid;
	uint64_t pmus; /* a hash of `expiries` and the PMUs' names when the text was built */
	struct text text;
} entries[MEMO_COUNT] = { [0 ... MEMO_COUNT - 1].lock = PTHREAD_MUTEX_INITIALIZER };

static atomic_uint expiries;

static int hash_name(void *context, const char *pmu, struct error *err)
{
	uint64_t *hash = context;

	(void)err;
	for (; *pmu; pmu++)
		*hash = *hash * 131 + (unsigned char)*pmu;
	return 0;
}

int memo_recall(enum memo memo, int (*build)(struct text *text, struct error *err),
		struct text *out, struct error *err)
{
	struct memo_entry *entry = &entries[memo];
	uint64_t pmus = expiries;
	int result = 0;

	if (pmus_for_each(hash_name, &pmus, err) < 0)
		return -1;
	GUARD(&entry->lock);
	if (!entry->valid || entry->pmus != pmus) {
		text_free(&entry->text);
		result = build(&entry->text, err);
		if (result == 0 && entry->text.failed)
			result = fail_memory(err);
		entry->valid = result == 0;
		entry->pmus = pmus;
		rodata_unmap();
	}
	if (result == 0)
		text_append(out, entry->text.data, entry->text.length);
	return result == 0 && out->failed ? fail_memory(err) : result;
}

void memos_expire(void)
{
	expiries++;
}

void memos_finish(void)
{
	for (size_t i = 0; i < MEMO_COUNT; i++) {
		GUARD(&entries[i].lock);
		text_free(&entries[i].text);
		entries[i].valid = false;
	}
}
