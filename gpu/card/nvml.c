#include "gpu/card/nvml.h"

#include "pmc/base/array.h"

#include <dlfcn.h>
#include <string.h>

int nvml_find(const struct nvml *nvml, const char *name, void *function, struct error *err)
{
	void *const symbol = dlsym(nvml->library, name);

	memcpy(function, &symbol, sizeof(symbol));
	errno = 0;
	if (!symbol)
		return fail(err, EOPNOTSUPP, "NVML has no %s; a newer NVIDIA driver does", name);
	return 0;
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

int nvml_check(const struct nvml *nvml, const char *name, int code, struct error *err)
{
	const char *(*describe)(int);

	if (code == NVML_OK)
		return 0;
	/* NVML has no code for EMFILE, and reports it as a driver failure. */
	if (code == NVML_NO_MEMORY || is_shortage(errno))
		return fail_shortage(err, code == NVML_NO_MEMORY ? ENOMEM : errno);
	const char *text =
		nvml_find(nvml, "nvmlErrorString", &describe, err) == 0 ? describe(code) : NULL;
	return fail(err, errno_for(code), "%s: %s (NVML error %d)", name, text ? text : "failed",
		    code);
}

static int load(struct nvml *nvml, const struct gpu_options *options, struct error *err)
{
	/* RTLD_NODELETE, because NVML leaves threads and exit handlers behind. */
	if (!nvml->library)
		nvml->library = dlopen(options->nvml ? options->nvml : "libnvidia-ml.so.1",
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

int nvml_acquire(struct nvml *nvml, const struct gpu_options *options, const char *slot,
		 struct error *err)
{
	if (nvml->users == 0 &&
	    (load(nvml, options, err) < 0 || NVML_CALL(nvml, err, "nvmlInit_v2", (void), ) < 0))
		return -1;
	nvml->users++;
	if (slot && nvml->users == 1 &&
	    NVML_CALL(nvml, err, "nvmlDeviceGetHandleByPciBusId_v2", (const char *, void **), slot,
		      &nvml->device) < 0) {
		nvml_release(nvml);
		return -1;
	}
	return 0;
}

void nvml_release(struct nvml *nvml)
{
	struct error ignored;

	if (--nvml->users == 0)
		(void)NVML_CALL(nvml, &ignored, "nvmlShutdown", (void), );
}

void nvml_unload(struct nvml *nvml)
{
	if (nvml->library)
		dlclose(nvml->library);
	nvml->library = NULL;
}
