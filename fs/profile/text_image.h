#pragma once

#include "fs/tree/file.h"

/*
 * Makes an image of a text, and leaves that empty. NULL if `result` is negative, the text has
 * failed, or it is over `max_bytes`.
 */
struct image *text_image(struct text *text, int result, uint64_t max_bytes, struct error *err);
