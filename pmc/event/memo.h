#pragma once

#include "pmc/base/error.h"
#include "pmc/base/text.h"

/* Texts that take many trials to work out. They are kept until a PMU comes or goes. */
enum memo {
	MEMO_EVENTS,
	MEMO_PMUS,
	MEMO_PRESETS,
	MEMO_COUNT
};

/* Adds the text to `out`, first calling `build` for it if it is not known. */
int memo_recall(enum memo memo, int (*build)(struct text *text, struct error *err),
		struct text *out, struct error *err);
void memos_finish(void);
