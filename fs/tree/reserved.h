#pragma once

/* The names in bank/ that the configuration uses, whether or not those banks exist. */

#include "pmc/base/error.h"

#include <stddef.h>

/* Starts a new list. The names of earlier ones stay reserved until reserved_drop_earlier. */
void reserved_begin(void);
int reserved_add(const char *name, size_t length, struct error *err);
void reserved_drop_earlier(void);
bool name_is_reserved(const char *name);
/* Call once a list is complete, or earlier ones have been dropped. */
void reserved_save(void);
void reserved_adopt(void);
void reserved_finish(void);
