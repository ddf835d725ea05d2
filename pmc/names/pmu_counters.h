#pragma once

/* Lists the PMUs, and how many counters each has. */

#include "pmc/base/error.h"

struct pmu_listing {
	const char *name;
	unsigned counters; /* general and fixed together; 0 if unlimited or unknown */
};

typedef void pmu_visitor(const struct pmu_listing *pmu, void *context);
int pmus_list(pmu_visitor *visit, void *context, struct error *err);
