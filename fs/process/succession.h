#pragma once

/* Both sides of a handover: the daemon that pauses for `restart`, and any successor. */

/* Saves what belongs to the daemon as a whole, and the mount. */
void succession_record(void);
/* Call when workers_serve returns 1. It returns only if this daemon is to go on. */
void succession_restart(void);
/* For ROLE_SUCCESSOR. Returns once this is the daemon, and otherwise exits. */
void succession_take_over(void);
