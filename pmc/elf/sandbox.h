#pragma once

/* Confines a process that has one thread. Both steps are needed, in this order, and are final. */

#include <stdbool.h>
#include <stdint.h>

/* Leaves no capability or way to gain one, and takes an unused uid and gid where that is allowed.
 */
bool sandbox_drop_privileges(void);
/* Allows this much more memory, and hardly any system call but to use the open descriptors. */
bool sandbox_confine(uint64_t memory_bytes);
