#pragma once

/* The kernel's symbols. One copy of /proc/kallsyms serves all privileged readers. */

#include "pmc/base/error.h"
#include "pmc/elf/binary.h"

#include <stdatomic.h>

/* It never changes. */
struct kallsyms {
	atomic_uint references;
	struct binary binary; /* only its table is filled */
	/* Of the kernel's image, or 0. Only symbols outside these can come and go. */
	uint64_t text_start, text_end;
	uint64_t loaded_code; /* a hash of the modules and BPF objects at that time */
	uint64_t read_ns;
};

/* How much of the kernel a copy is right for. Each includes the earlier, and costs more. */
enum kernel_scope {
	KERNEL_TEXT,
	KERNEL_LOADED, /* modules and BPF programs */
	KERNEL_TRAMPOLINES,
};

/* The least that covers an address, as far as this copy tells. */
enum kernel_scope kallsyms_scope(const struct kallsyms *kallsyms, uint64_t address);
/* Returns a reference, or NULL. */
struct kallsyms *kallsyms_get(enum kernel_scope scope, struct error *err);
/* Accepts NULL. */
void kallsyms_unref(struct kallsyms *kallsyms);
/* The copy is otherwise kept for some minutes after its last use. */
void kallsyms_forget(void);
