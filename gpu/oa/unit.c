#include "gpu/oa/oa.h"

#include <strings.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

static void *refuse(struct error *err)
{
	error_set(err, EOPNOTSUPP, "OA metrics are not supported");
	return NULL;
}

bool oa_exists(const char *driver, unsigned device)
{
	return false;
}
struct oa_unit *oa_for_card(unsigned card_number, const char *driver, unsigned device,
			    const char *metrics_directory, struct error *err)
{
	return refuse(err);
}
struct oa_unit *oa_for_recording(const char *path, const char *metrics_directory, struct error *err)
{
	return refuse(err);
}
void oa_destroy(struct oa_unit *unit)
{
}
unsigned oa_device(const struct oa_unit *unit)
{
	return 0;
}
bool oa_owns(const char *event_name)
{
	return strncasecmp(event_name, "oa:", 3) == 0;
}
struct event *oa_resolve(struct oa_unit *unit, const char *name, struct error *err)
{
	return refuse(err);
}
int oa_list(struct oa_unit *unit, event_visitor *visit, void *context, struct error *err)
{
	return 0;
}
int oa_configure(struct oa_unit *unit, const struct bank_options *options, struct error *err)
{
	return 0;
}
struct counter *oa_open(struct oa_unit *unit, const struct counter_spec *spec, struct error *err)
{
	return refuse(err);
}
