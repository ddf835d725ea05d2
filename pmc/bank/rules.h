#pragma once

#include "pmc/bank/draft.h"

/* Refuses options that do not suit the event or the target. */
int rules_check_options(const struct draft *draft, const struct slot_config *config,
			struct error *err);
/* Refuses a slot that the draft's caller may not open or start, and sets its requester. */
int rules_check_rights(const struct draft *draft, struct slot_config *config, struct error *err);
