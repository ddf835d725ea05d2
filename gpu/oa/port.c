#include "gpu/oa/port.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* It may outlive its caller, so it points only to what lasts as long as the unit. */
struct port_request {
	int (*work)(struct port_request *request, int drm, struct error *err);
	const struct oa_port *port;
	struct oa_device device;
	struct oa_wiring wiring;
	enum oa_format format;
	unsigned exponent;
	uint64_t config;
	int stream;
};

/* Not the primary node: whoever opens that first becomes the master of the display. */
static int open_render_node(const struct oa_port *port, struct error *err)
{
	const struct card *card = port->card;
	char path[PATH_MAX];

	/* Another driver's card may have taken the number, and would misread the ioctls. */
	if (card_state(card, err) == CARD_GONE)
		return -1;
	const int node = device_render_node(card->device);
	if (node < 0 && (errno == ENODEV || errno == ENOENT))
		return fail(err, ENODEV, "card%d has no render node to reach its OA unit through",
			    card->number);
	if (node < 0)
		return fail_errno(err, "cannot list the nodes of card%d", card->number);
	snprintf(path, sizeof(path), "%s/dev/dri/renderD%d", sysroot(), node);
	const int drm = open(path, O_RDWR | O_CLOEXEC);
	if (drm < 0 && errno == EACCES)
		return fail(err, EACCES, "cannot open %s; run pmcfs as root or in its group", path);
	return drm < 0 ? fail_errno(err, "cannot open %s", path) : drm;
}

/* A card without the file gives 0. */
static int read_hz(const struct oa_port *port, const char *file, uint64_t *hz, struct error *err)
{
	uint64_t mhz = 0;

	if (sysfs_read_number(&mhz, DRM_CLASS "/card%d/%s", port->card->number, file) < 0 &&
	    is_shortage(errno))
		return fail_shortage(err, errno);
	*hz = mhz * HZ_PER_MHZ;
	return 0;
}

static int describe(struct port_request *request, int drm, struct error *err)
{
	const struct oa_port *port = request->port;
	struct oa_device *device = &request->device;

	if (port->driver->describe(drm, device, err) < 0)
		return -1;
	if (!device->timestamp_hz || !device->eu_count)
		return fail(err, EOPNOTSUPP, "%s offers no OA unit on card%d", port->driver->name,
			    port->card->number);
	if (read_hz(port, port->driver->min_mhz, &device->min_hz, err) < 0)
		return -1;
	return read_hz(port, port->driver->max_mhz, &device->max_hz, err);
}

/* Explains errno. */
static int refused(struct port_request *request, const char *action, struct error *err)
{
	const struct oa_port *port = request->port;
	const char *driver = port->driver->name;

	if (errno == EACCES)
		return fail(err, EACCES, "OA metrics need root, CAP_PERFMON or the sysctl %s=0",
			    port->driver->sysctl);
	if (errno == EBUSY)
		return fail(err, EBUSY,
			    "the OA unit of card%d serves one program at a time; stop the profiler "
			    "or recorder that has it",
			    port->card->number);
	if (errno == ENODEV)
		return fail(err, ENODEV, "%s offers no OA unit on card%d, or the card is gone",
			    driver, port->card->number);
	return fail_errno(err, "%s refuses to %s metric set %s", driver, action,
			  request->wiring.set->name);
}

static bool find_config(struct port_request *request)
{
	return sysfs_read_number(&request->config, DRM_CLASS "/card%d/metrics/%s/id",
				 request->port->card->number, request->wiring.set->uuid) >= 0;
}

static int load_config(struct port_request *request, int drm, struct error *err)
{
	if (find_config(request))
		return 0;
	const int added = request->port->driver->add_config(drm, &request->wiring);
	if (added >= 0) {
		request->config = (uint64_t)added;
		return 0;
	}
	/* Another program may have added it since. */
	return errno == EADDRINUSE && find_config(request) ? 0 : refused(request, "register", err);
}

static int open_stream(struct port_request *request, int drm, struct error *err)
{
	if (load_config(request, drm, err) < 0)
		return -1;
	request->stream = request->port->driver->open_stream(drm, request->format, request->config,
							     request->exponent);
	return request->stream < 0 ? refused(request, "sample", err) : 0;
}

static int run_request(void *job, struct error *err)
{
	struct port_request *request = job;
	const int drm = open_render_node(request->port, err);

	if (drm < 0)
		return -1;
	const int result = request->work(request, drm, err);
	close(drm); /* a stream has its own reference to the device */
	return result;
}

static void discard_stream(void *job)
{
	const struct port_request *request = job;

	if (request->stream >= 0)
		close(request->stream);
}

static int ask(const struct oa_port *port, struct port_request *request, struct error *err)
{
	request->port = port;
	request->stream = -1;
	return workqueue_run(&port->card->queue, run_request, discard_stream, request,
			     sizeof(*request), err);
}

int oa_port_describe(const struct oa_port *port, struct oa_device *device, struct error *err)
{
	struct port_request request = { .work = describe, .device = *device };

	if (ask(port, &request, err) < 0)
		return -1;
	*device = request.device;
	return 0;
}

int oa_port_register(const struct oa_port *port, const struct oa_program *program,
		     struct error *err)
{
	return ask(port, &(struct port_request){ .work = load_config, .wiring = program->wiring },
		   err);
}

int oa_port_open_stream(const struct oa_port *port, const struct oa_program *program,
			enum oa_format format, unsigned exponent, struct error *err)
{
	struct port_request request = { .work = open_stream,
					.wiring = program->wiring,
					.format = format,
					.exponent = exponent };

	return ask(port, &request, err) < 0 ? -1 : request.stream;
}

static void run_closing(struct work_item *item)
{
	close(CONTAINER_OF(item, struct oa_port, closing)->closing_stream);
}

/* Closing waits for the GPU. The lane keeps order, so the next stream cannot come before it. */
void oa_port_close_stream(struct oa_port *port, int stream)
{
	port->closing.run = run_closing;
	port->closing_stream = stream;
	workqueue_post(&port->card->queue, &port->closing, WORKQUEUE_READ_LIMIT_S);
}
