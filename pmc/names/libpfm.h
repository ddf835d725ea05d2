#pragma once

/* libpfm4, used by one thread at a time. */

#include "pmc/event/event.h"

enum model_kind {
	MODEL_CORE,
	MODEL_ARCHITECTURAL, /* what all of a vendor's cores have */
	MODEL_UNCORE,
	MODEL_KERNEL, /* libpfm4's names for the kernel's generic events */
};

/* One of libpfm4's tables of events. Its name lasts for ever. */
struct model {
	const char *name;
	enum model_kind kind;
	int first_event;
};

enum {
	MAX_MODELS = 256
};

/* Fails only for a shortage. Without this call, the first of the others starts the library. */
int libpfm_start(struct error *err);
/* Those that libpfm4 takes this machine to have, going by the CPU's identity. Cores come first. */
size_t libpfm_models(struct model models[MAX_MODELS]);
/* Returns 1, or 0 if the model has no such event. */
int libpfm_encode(const struct model *model, const char *name, struct perf_event_attr *attr,
		  struct error *err);
/* Visits each event of the model, once for each unit mask. */
void libpfm_list(const struct model *model, event_visitor *visit, void *context);
/* Whether any core, here or not, has an event that is the first `length` bytes of `name`. */
bool libpfm_knows(const char *name, size_t length);
void libpfm_finish(void);
