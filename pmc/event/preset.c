#include "pmc/event/preset.h"
int preset_find(const char *name, struct preset *preset, struct error *err)
{
	(void)name;
	(void)err;
	*preset = (struct preset){ 0 };
	text_add(&preset->events, "task-clock,context-switches,cpu-migrations,page-faults");
	return 0;
}
void preset_list(struct text *out)
{
	text_add(out, " default");
}
void figures_derive(const struct tallies *tallies, figure_visitor *visit, void *context)
{
	(void)tallies;
	(void)visit;
	(void)context;
}
