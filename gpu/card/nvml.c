#include "gpu/card/nvml.h"

#include "gpu/card/card.h"
#include "pmc/base/array.h"

#include <dlfcn.h>
#include <string.h>

enum {
	NVML_INIT_FLAG_NO_ATTACH = 2
};

const char *nvml_choose(const struct nvml *nvml, const char *name, const char *older)
{
	return dlsym(nvml->library, name) ? name : older;
}

int nvml_find(struct nvml *nvml, const char *name, void *function, struct error *err)
{
	void *const symbol = dlsym(nvml->library, name);

	memcpy(function, &symbol, sizeof(symbol));
	errno = 0;
	if (symbol)
		return 0;
	nvml->code = NVML_NO_FUNCTION;
	return fail(err, EOPNOTSUPP, "NVML has no %s; a newer NVIDIA driver does", name);
}

static int errno_for(int code)
{
	static const int errnos[] = {
		[NVML_UNSUPPORTED] = EOPNOTSUPP, [NVML_NO_FUNCTION] = EOPNOTSUPP,
		[NVML_NO_PERMISSION] = EACCES,	 [NVML_NOT_FOUND] = ENODEV,
		[NVML_GPU_LOST] = ENODEV,	 [NVML_TOO_SMALL] = ENOBUFS,
		[NVML_TIMEOUT] = ETIMEDOUT,
	};

	return (size_t)code < ARRAY_LEN(errnos) && errnos[code] ? errnos[code] : EIO;
}

static const char *remedy_for(int code)
{
	if (code == NVML_VERSION_MISMATCH)
		return "; after a driver upgrade, load the new module and restart pmcfs";
	if (code == NVML_DRIVER_NOT_LOADED || code == NVML_OPERATING_SYSTEM)
		return "; pmcfs needs the nvidia module, and must be able to make and open "
		       "/dev/nvidia*";
	return "";
}

int nvml_check(struct nvml *nvml, const char *name, int code, struct error *err)
{
	const char *(*describe)(int);

	nvml->code = code;
	if (code == NVML_OK)
		return 0;
	nvml->broken |= code == NVML_UNINITIALIZED || code == NVML_DRIVER_NOT_LOADED ||
			code == NVML_GPU_LOST || code == NVML_RESET_REQUIRED ||
			code == NVML_VERSION_MISMATCH;
	/* NVML has no code for EMFILE, and reports it as a driver failure. */
	if (code == NVML_NO_MEMORY || is_shortage(errno))
		return fail_shortage(err, code == NVML_NO_MEMORY ? ENOMEM : errno);
	const char *text =
		nvml_find(nvml, "nvmlErrorString", &describe, err) == 0 ? describe(code) : NULL;
	return fail(err, errno_for(code), "%s: %s (NVML error %d)%s", name, text ? text : "failed",
		    code, remedy_for(code));
}

static int load(struct nvml *nvml, struct error *err)
{
	const char *name = nvml->options->nvml;

	/* RTLD_NODELETE, because NVML leaves threads and exit handlers behind. */
	if (!nvml->library)
		nvml->library = dlopen(name ? name : "libnvidia-ml.so.1",
				       RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
	if (nvml->library)
		return 0;
	errno = 0;
	const char *reason = dlerror(); /* glibc's also sets errno to the cause */
	if (is_shortage(errno))
		return fail_shortage(err, errno);
	return fail(err, EOPNOTSUPP,
		    "cannot load NVML (%s); install NVIDIA's driver utilities, or mount with -o "
		    "nvml=LIBRARY",
		    reason);
}

static void stop(struct nvml *nvml)
{
	struct error ignored;

	if (nvml->started && nvml->users == 0) {
		(void)NVML_CALL(nvml, &ignored, "nvmlShutdown", (void), );
		nvml->started = false;
	}
}

/* Returns 1, with `err` set, if the library started but did not give the card. */
static int start_with(struct nvml *nvml, unsigned flags, struct error *err)
{
	const bool takes_flags = *nvml_choose(nvml, "nvmlInitWithFlags", "");

	if ((takes_flags ? NVML_CALL(nvml, err, "nvmlInitWithFlags", (unsigned), flags)
			 : NVML_CALL(nvml, err, "nvmlInit_v2", (void), )) < 0)
		return -1;
	nvml->started = true;
	if (!nvml->card ||
	    NVML_CALL(nvml, err, "nvmlDeviceGetHandleByPciBusId_v2", (const char *, void **),
		      nvml->card->identity.slot, &nvml->device) == 0)
		return 0;
	stop(nvml);
	return 1;
}

/*
 * A plain start initialises every card. nvml.h does not promise that a card can be found after a
 * start with NO_ATTACH, nor say how that would fail, so the plain one is the fallback.
 */
static int start(struct nvml *nvml, struct error *err)
{
	char uuid[sizeof(nvml->card->names.uuid)] = "";
	struct error ignored;

	if (!nvml->card)
		return start_with(nvml, 0, err);
	int result = start_with(nvml, NVML_INIT_FLAG_NO_ATTACH, err);
	if (result > 0 && !is_shortage(err->code))
		result = start_with(nvml, 0, err);
	if (result != 0)
		return -1;
	if (NVML_CALL(nvml, &ignored, "nvmlDeviceGetUUID", (void *, char *, unsigned), nvml->device,
		      uuid, sizeof(uuid) - 1) == 0)
		card_set_uuid(nvml->card, uuid);
	nvml->broken = false;
	nvml->instances_ns = 0;
	return 0;
}

int nvml_acquire(struct nvml *nvml, struct error *err)
{
	if (!nvml->started && (load(nvml, err) < 0 || start(nvml, err) < 0))
		return -1;
	nvml->users++;
	return 0;
}

void nvml_release(struct nvml *nvml)
{
	nvml->users--;
	nvml->stop_ns = clock_now_ns() + NVML_LINGER_S * NS_PER_S;
	if (nvml->broken || !nvml->queue)
		stop(nvml);
	else if (nvml->users == 0)
		timer_arm(&nvml->timer, nvml->stop_ns);
}

static void post_expire(struct timer *timer)
{
	struct nvml *nvml = CONTAINER_OF(timer, struct nvml, timer);

	workqueue_post(nvml->queue, &nvml->expire, 0);
}

static void run_expire(struct work_item *item)
{
	struct nvml *nvml = CONTAINER_OF(item, struct nvml, expire);

	if (clock_now_ns() >= nvml->stop_ns)
		stop(nvml);
	else if (nvml->started && nvml->users == 0)
		timer_arm(&nvml->timer, nvml->stop_ns);
}

static void run_flush(struct work_item *item)
{
	stop(CONTAINER_OF(item, struct nvml, flush));
}

void nvml_flush(struct nvml *nvml, unsigned limit_s)
{
	if (nvml->started)
		workqueue_post(nvml->queue, &nvml->flush, limit_s);
}

void nvml_init(struct nvml *nvml, const struct gpu_options *options, struct card *card,
	       struct workqueue *queue)
{
	*nvml = (struct nvml){ .options = options,
			       .card = card,
			       .queue = queue,
			       .timer.run = post_expire,
			       .expire.run = run_expire,
			       .flush.run = run_flush };
}

void nvml_unload(struct nvml *nvml)
{
	timer_cancel(&nvml->timer);
	if (nvml->library)
		dlclose(nvml->library);
	nvml->library = NULL;
}

static int list_instances(struct nvml *nvml, struct error *err)
{
	unsigned mode = 0, pending, count = 0, id;
	void *device;

	memset(nvml->instances, 0, sizeof(nvml->instances));
	if (NVML_CALL(nvml, err, "nvmlDeviceGetMigMode", (void *, unsigned *, unsigned *),
		      nvml->device, &mode, &pending) < 0)
		return err->code == EOPNOTSUPP ? 0 : -1;
	if (mode && NVML_CALL(nvml, err, "nvmlDeviceGetMaxMigDeviceCount", (void *, unsigned *),
			      nvml->device, &count) < 0)
		return -1;
	for (unsigned i = 0; i < count; i++) {
		if (NVML_CALL(nvml, err, "nvmlDeviceGetMigDeviceHandleByIndex",
			      (void *, unsigned, void **), nvml->device, i, &device) < 0) {
			if (nvml->code == NVML_NOT_FOUND)
				continue;
			return -1;
		}
		if (NVML_CALL(nvml, err, "nvmlDeviceGetGpuInstanceId", (void *, unsigned *), device,
			      &id) < 0)
			return -1;
		if (id < MAX_GPU_INSTANCES)
			nvml->instances[id] = device;
	}
	return 0;
}

/* NVML reuses the handle of a MIG device that was destroyed, so they are kept only briefly. */
int nvml_instance(struct nvml *nvml, unsigned id, void **device, struct error *err)
{
	if (clock_now_ns() - nvml->instances_ns > 100 * NS_PER_MS) {
		if (list_instances(nvml, err) < 0)
			return -1;
		nvml->instances_ns = clock_now_ns();
	}
	*device = nvml->instances[id];
	return *device ? 0 : fail(err, EOPNOTSUPP, "the card has no MIG GPU instance %u", id);
}
