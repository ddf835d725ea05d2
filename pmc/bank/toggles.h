#pragma once

#include "pmc/bank/bank.h"

enum {
	ALL_SLOTS = -1
};

/* Enables or disables a slot, or all. Returns false, having done nothing, if that needs bank_edit.
 */
bool bank_toggle(struct bank *bank, int slot, bool on, pid_t writer);

/* Amends a bank that has just been loaded. */
void toggles_adopt(struct bank *bank);
/* Makes the kernel's events match. */
void toggles_resume(struct bank *bank);
