#pragma once

/* Frees the events that figures_derive has looked up. */
void figures_finish(void);
