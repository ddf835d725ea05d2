#pragma once

/* Caches listings that take many calls of perf_event_open, until the set of PMUs changes. */

#include "pmc/base/error.h"
#include "pmc/base/text.h"

enum memo {
	MEMO_EVENTS,
	MEMO_PMUS,
	MEMO_PRESETS,
	MEMO_COUNT
};

/* Appends the cached text to `out`, first calling `build` if there is none or it is stale. */
int memo_recall(enum memo memo, int (*build)(struct text *text, struct error *err),
		struct text *out, struct error *err);
/* Makes every text stale, without waiting for one that is being built. */
void memos_expire(void);
void memos_finish(void);
