#include "pmc/event/quirk.h"
int quirks_apply(struct event *event, struct error *err)
{
	(void)event;
	(void)err;
	return 0;
}
