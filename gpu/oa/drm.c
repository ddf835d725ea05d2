#include "gpu/oa/drm.h"

#include "pmc/base/array.h"
#include "pmc/base/sysfs.h"

#include <stdio.h>
#include <unistd.h>

/* A request that times out outlives its caller, so it may point only to data of the unit. */
struct oa_drm_request {
	int (*work)(struct oa_drm_request *request, int fd, struct error *err);
	const struct oa_drm *drm;
	struct oa_device device;
	struct oa_config config;
	enum oa_format format;
	unsigned exponent;
	uint64_t config_id;
	int stream;
};

/* A card without the file gives 0. */
static int read_hz(const struct oa_drm *drm, const char *file, uint64_t *hz, struct error *err)
{
	uint64_t mhz = 0;

	if (sysfs_read_number(&mhz, DRM_CLASS "/card%d/%s", drm->card->number, file) < 0 &&
	    is_shortage(errno))
		return fail_shortage(err, errno);
	*hz = mhz * HZ_PER_MHZ;
	return 0;
}

static int query_device(struct oa_drm_request *request, int fd, struct error *err)
{
	const struct oa_drm *drm = request->drm;
	struct oa_device *device = &request->device;

	if (drm->driver->query_device(fd, device, err) < 0)
		return -1;
	if (!device->timestamp_hz || !device->eu_count)
		return fail(err, EOPNOTSUPP, "%s offers no OA unit on card%d",
			    drm->card->identity.driver, drm->card->number);
	if (read_hz(drm, drm->driver->min_mhz, &device->min_hz, err) < 0)
		return -1;
	return read_hz(drm, drm->driver->max_mhz, &device->max_hz, err);
}

static int explain_errno(struct oa_drm_request *request, const char *action, struct error *err)
{
	const struct oa_drm *drm = request->drm;
	const char *driver = drm->card->identity.driver;

	if (errno == EACCES)
		return fail(err, EACCES, "OA metrics need root, CAP_PERFMON or the sysctl %s=0",
			    drm->driver->sysctl);
	if (errno == EBUSY)
		return fail(err, EBUSY,
			    "the OA unit of card%d serves one program at a time; stop the profiler "
			    "or recorder that has it",
			    drm->card->number);
	if (errno == ENODEV)
		return fail(err, ENODEV, "%s offers no OA unit on card%d, or the card is gone",
			    driver, drm->card->number);
	return fail_errno(err, "%s refuses to %s metric set %s", driver, action,
			  request->config.set->name);
}

static bool find_config(struct oa_drm_request *request)
{
	return sysfs_read_number(&request->config_id, DRM_CLASS "/card%d/metrics/%s/id",
				 request->drm->card->number, request->config.set->uuid) >= 0;
}

static int load_config(struct oa_drm_request *request, int fd, struct error *err)
{
	if (find_config(request))
		return 0;
	const int added = request->drm->driver->add_config(fd, &request->config);
	if (added >= 0) {
		request->config_id = (uint64_t)added;
		return 0;
	}
	/* Another program may have added it since. */
	return errno == EADDRINUSE && find_config(request)
		       ? 0
		       : explain_errno(request, "register", err);
}

static int open_stream(struct oa_drm_request *request, int fd, struct error *err)
{
	if (load_config(request, fd, err) < 0)
		return -1;
	request->stream = request->drm->driver->open_stream(fd, request->format, request->config_id,
							    request->exponent);
	return request->stream < 0 ? explain_errno(request, "sample", err) : 0;
}

static int run_request(void *job, struct error *err)
{
	struct oa_drm_request *request = job;
	const int fd = render_node_open(request->drm->card, err);

	if (fd < 0)
		return -1;
	const int result = request->work(request, fd, err);
	close(fd); /* a stream has its own reference to the device */
	return result;
}

static void discard_stream(void *job)
{
	const struct oa_drm_request *request = job;

	if (request->stream >= 0)
		close(request->stream);
}

static int submit(const struct oa_drm *drm, struct oa_drm_request *request, struct error *err)
{
	request->drm = drm;
	request->stream = -1;
	return workqueue_run(&drm->card->queue, run_request, discard_stream, request,
			     sizeof(*request), err);
}

int oa_drm_query_device(const struct oa_drm *drm, struct oa_device *device, struct error *err)
{
	struct oa_drm_request request = { .work = query_device, .device = *device };

	if (submit(drm, &request, err) < 0)
		return -1;
	*device = request.device;
	return 0;
}

int oa_drm_add_config(const struct oa_drm *drm, const struct oa_program *program, struct error *err)
{
	return submit(drm,
		      &(struct oa_drm_request){ .work = load_config, .config = program->config },
		      err);
}

int oa_drm_open_stream(const struct oa_drm *drm, const struct oa_program *program,
		       enum oa_format format, unsigned exponent, struct error *err)
{
	struct oa_drm_request request = { .work = open_stream,
					  .config = program->config,
					  .format = format,
					  .exponent = exponent };

	return submit(drm, &request, err) < 0 ? -1 : request.stream;
}

static void run_closing(struct work_item *item)
{
	close(CONTAINER_OF(item, struct oa_drm, closing)->closing_stream);
}

/* close() waits for the GPU. The workqueue is ordered, so it ends before the next stream opens. */
void oa_drm_close_stream(struct oa_drm *drm, int stream)
{
	drm->closing.run = run_closing;
	drm->closing_stream = stream;
	workqueue_post(&drm->card->queue, &drm->closing, WORKQUEUE_READ_LIMIT_S);
}
