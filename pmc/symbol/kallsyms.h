#pragma once

/* The kernel's symbols. One copy of /proc/kallsyms serves all privileged readers. */

#include "pmc/base/error.h"
#include "pmc/elf/binary.h"

#include <stdatomic.h>

/* It never changes. */
struct kallsyms {
	atomic_uint references;
	struct binary binary; /* only its table is filled */
	/* _stext and _etext, or 0. Only symbols outside these can come and go. */
	uint64_t text_start, text_end;
	uint64_t loaded_code; /* a hash of the modules and BPF objects at that time */
	uint64_t read_ns;
};

/* Returns a reference, or NULL. Unless `must_be_current`, only the kernel's own text is right. */
struct kallsyms *kallsyms_get(bool must_be_current, struct error *err);
/* Accepts NULL. */
void kallsyms_unref(struct kallsyms *kallsyms);
/* The copy is otherwise kept for some minutes after its last use. */
void kallsyms_forget(void);
