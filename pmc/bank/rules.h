#pragma once

#include "pmc/bank/draft.h"

/* Refuses a slot that contradicts itself or its bank. */
int rules_check_sense(const struct draft *draft, const struct slot_config *config,
		      struct error *err);
/* Refuses a slot that the draft's caller may not open or start, and notes its intruder. */
int rules_check_rights(const struct draft *draft, struct slot_config *config, struct error *err);
