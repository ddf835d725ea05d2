#pragma once

/* A wrapper that serialises calls of libpfm4, which is not thread-safe. */

#include "pmc/event/event.h"

enum model_kind {
	MODEL_CORE,
	MODEL_ARCHITECTURAL, /* what all of a vendor's cores have */
	MODEL_UNCORE,
	MODEL_KERNEL, /* libpfm4's names for the kernel's generic events */
};

/* One of libpfm4's event tables, which it calls PMUs. The names are static. */
struct model {
	const char *name;
	const char *detected_name; /* differs if libpfm4 took the CPU for another */
	enum model_kind kind;
	int first_event;
};

enum {
	MAX_MODELS = 256
};

/* Call before threads start. Fails only for lack of memory or descriptors. */
int libpfm_start(struct error *err);
/* The models that libpfm4 detects on this machine, in the order of enum model_kind. */
size_t libpfm_models(struct model models[MAX_MODELS]);
/* Returns 1, or 0 if the model has no such event. */
int libpfm_encode(const struct model *model, const char *name, struct perf_event_attr *attr,
		  struct error *err);
/* Visits each event of the model, once for each unit mask. */
void libpfm_list(const struct model *model, event_visitor *visit, void *context);
/* Whether any core model, present or not, has the event in the first `length` bytes of `name`. */
bool libpfm_knows(const char *name, size_t length);
void libpfm_finish(void);
