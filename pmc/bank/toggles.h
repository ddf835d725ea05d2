#pragma once

#include "pmc/bank/plan.h"

/* Saves an edit ahead of its switch, if it only enables and disables plain counters. */
bool toggles_save(struct plan *plan);
/* Amends a bank that has just been loaded. */
void toggles_adopt(struct bank *bank);
/* Makes the kernel's events match. */
void toggles_resume(struct bank *bank);
