/*
 * Stands in for libnvidia-ml, from nvml.h. A function's answer is the file of its name in
 * $FAKE_NVML: numbers, or "error CODE". Without the file it is unsupported. It writes these files:
 *
 *   users, samples, sets   how many initialisations, GPM samples and event sets are live
 *   starts                 a line with the flags of each initialisation
 *   cold                   a line each time that it opens dev/nvidia0 while nobody holds it
 *
 * With DRIVER_470 it lacks the symbols that that driver lacks.
 */

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

enum {
	OK = 0,
	UNINITIALISED = 1,
	BAD_ARGUMENT = 2,
	UNSUPPORTED = 3,
	NOT_FOUND = 6,
	TOO_SMALL = 7,
	NO_DRIVER = 9,
	TIMEOUT = 10,
	BAD_VERSION = 25,
	MAX_NUMBERS = 1024,
	MAX_MIG_DEVICES = 7,
};

struct answer {
	double numbers[MAX_NUMBERS];
	unsigned count;
};

static atomic_int users, sets, last_flags;
static char the_device;
static unsigned mig_devices[MAX_MIG_DEVICES]; /* each holds its GPU instance's id */

static FILE *open_file(const char *name, const char *mode)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("FAKE_NVML"), name);
	return fopen(path, mode);
}

static int publish(const char *name, int number)
{
	FILE *file = open_file(name, "we");

	if (!file)
		return NO_DRIVER;
	fprintf(file, "%d\n", number);
	fclose(file);
	return OK;
}

static int look_up(const char *name, struct answer *answer)
{
	FILE *file = open_file(name, "re");
	char word[64];
	int failed = 0;

	memset(answer, 0, sizeof(*answer));
	if (!file)
		return UNSUPPORTED;
	while (answer->count < MAX_NUMBERS && fscanf(file, "%63s", word) == 1)
		if (strcmp(word, "error") == 0)
			failed = 1;
		else
			answer->numbers[answer->count++] = strtod(word, NULL);
	fclose(file);
	return failed ? (int)answer->numbers[0] : OK;
}

static int ask(const void *device, const char *function, struct answer *answer)
{
	char name[128];

	snprintf(name, sizeof(name), "%s", function + strlen("nvmlDeviceGet"));
	if (device != &the_device)
		snprintf(strchr(name, 0), 16, ".gi%u", *(const unsigned *)device);
	const int code = look_up(name, answer);
	return users > 0 ? code : UNINITIALISED;
}

static int ask_number(const void *device, const char *function, unsigned index, unsigned *number)
{
	struct answer answer;
	const int code = ask(device, function, &answer);

	*number = (unsigned)answer.numbers[index];
	return code;
}

/* It stays open until the process ends. */
static void open_device(void)
{
	static atomic_bool is_open;

	FILE *device = atomic_exchange(&is_open, true) ? NULL : open_file("dev/nvidia0", "re");
	if (!device)
		return;
	FILE *log = flock(fileno(device), LOCK_EX | LOCK_NB) == 0 ? open_file("cold", "ae") : NULL;
	if (log) {
		fputs("\n", log);
		fclose(log);
	}
	flock(fileno(device), LOCK_SH);
}

/* `Init` has the milliseconds that a first start takes. */
int nvmlInitWithFlags(unsigned flags)
{
	struct answer answer;
	const int code = look_up("Init", &answer);
	FILE *starts = open_file("starts", "ae");

	if (starts) {
		fprintf(starts, "%u\n", flags);
		fclose(starts);
	}
	if (code != OK && code != UNSUPPORTED)
		return code;
	if (users == 0)
		usleep((useconds_t)answer.numbers[0] * 1000);
	open_device();
	last_flags = (int)flags;
	if (publish("users", ++users) == OK)
		return OK;
	users--;
	return NO_DRIVER;
}

int nvmlShutdown(void)
{
	return publish("users", --users);
}

const char *nvmlErrorString(int code)
{
	return code == UNSUPPORTED ? "Not Supported" : "Made-up trouble";
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = 1;
	return OK;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
	*device = &the_device;
	return index == 0 ? OK : BAD_ARGUMENT;
}

/* `NeedsAttach` has the code that this returns after a start with flags. */
int nvmlDeviceGetHandleByPciBusId_v2(const char *slot, void **device)
{
	struct answer answer;

	*device = &the_device;
	if (last_flags && look_up("NeedsAttach", &answer) == OK)
		return (int)answer.numbers[0];
	return strcmp(slot, "0000:00:09.0") == 0 ? OK : NOT_FOUND;
}

int nvmlDeviceGetUUID(void *device, char *uuid, unsigned size)
{
	snprintf(uuid, size, "GPU-00000000-1111-2222-3333-444444444444");
	return device == &the_device ? OK : BAD_ARGUMENT;
}

int nvmlDeviceGetPciInfo_v3(void *device, unsigned words[17])
{
	memset(words, 0, 17 * sizeof(*words));
	words[6] = 9;
	words[7] = 0x233010de;
	return device == &the_device ? OK : BAD_ARGUMENT;
}

int nvmlDeviceGetUtilizationRates(void *device, unsigned rates[2])
{
	ask_number(device, __func__, 1, &rates[1]);
	return ask_number(device, __func__, 0, &rates[0]);
}

/* It has no encoder function, like a library that is too old for one. */
int nvmlDeviceGetDecoderUtilization(void *device, unsigned *percent, unsigned *period)
{
	*period = 167000;
	return ask_number(device, __func__, 0, percent);
}

int nvmlDeviceGetTemperature(void *device, unsigned sensor, unsigned *degrees)
{
	return ask_number(device, __func__, sensor, degrees);
}

int nvmlDeviceGetClockInfo(void *device, unsigned clock, unsigned *megahertz)
{
	return ask_number(device, __func__, clock, megahertz);
}

int nvmlDeviceGetPcieThroughput(void *device, unsigned direction, unsigned *rate)
{
	return ask_number(device, __func__, direction, rate);
}

int nvmlDeviceGetPowerUsage(void *device, unsigned *milliwatts)
{
	return ask_number(device, __func__, 0, milliwatts);
}

int nvmlDeviceGetEnforcedPowerLimit(void *device, unsigned *milliwatts)
{
	return ask_number(device, __func__, 0, milliwatts);
}

int nvmlDeviceGetFanSpeed(void *device, unsigned *percent)
{
	return ask_number(device, __func__, 0, percent);
}

static int ask_wide(void *device, const char *function, unsigned long long *number)
{
	struct answer answer;
	const int code = ask(device, function, &answer);

	*number = (unsigned long long)answer.numbers[0];
	return code;
}

int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *millijoules)
{
	return ask_wide(device, __func__, millijoules);
}

struct field_value {
	unsigned id, scope;
	long long timestamp, latency;
	int type, status;
	union {
		unsigned narrow;
		unsigned long long wide;
	} value;
};

/* A field is the file FieldID.SCOPE, with its nvmlValueType_t and its value. */
int nvmlDeviceGetFieldValues(void *device, int count, struct field_value *fields)
{
	struct answer answer;
	char name[64];

	for (struct field_value *field = fields; field < fields + count; field++) {
		snprintf(name, sizeof(name), "nvmlDeviceGetField%u.%d", field->id,
			 (int)field->scope);
		field->status = ask(device, name, &answer);
		field->type = (int)answer.numbers[0];
		field->value.wide = ULLONG_MAX;
		if (field->type == 1)
			field->value.narrow = (unsigned)answer.numbers[1];
		else
			field->value.wide = (unsigned long long)answer.numbers[1];
	}
	return OK;
}

struct process {
	unsigned pid;
	unsigned long long bytes;
	unsigned gpu_instance, compute_instance;
};

/* The file has a pid, its bytes or -1, and its GPU instance or -1, for each. */
static int list_processes(void *device, const char *function, unsigned *count, char *list,
			  size_t stride)
{
	struct answer answer;
	const int code = ask(device, function, &answer);
	const unsigned room = *count;

	*count = answer.count / 3;
	if (code != OK || *count > room)
		return code != OK ? code : TOO_SMALL;
	for (size_t i = 0; i < *count; i++) {
		const struct process process = {
			.pid = (unsigned)answer.numbers[3 * i],
			.bytes = (unsigned long long)(long long)answer.numbers[3 * i + 1],
			.gpu_instance = (unsigned)(int)answer.numbers[3 * i + 2],
		};

		memcpy(list + i * stride, &process, sizeof(process));
	}
	return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v2(void *device, unsigned *count, void *list)
{
	return list_processes(device, "nvmlDeviceGetCompute", count, list, sizeof(struct process));
}

int nvmlDeviceGetGraphicsRunningProcesses_v2(void *device, unsigned *count, void *list)
{
	return list_processes(device, "nvmlDeviceGetGraphics", count, list, sizeof(struct process));
}

struct process_load {
	unsigned pid;
	unsigned long long time_us;
	unsigned sm, memory, encoder, decoder;
};

/* The file has each sample's pid, its age in seconds, and its SM, encoder and decoder loads. */
int nvmlDeviceGetProcessUtilization(void *device, struct process_load *list, unsigned *count,
				    unsigned long long since_us)
{
	struct answer answer;
	const int code = ask(device, __func__, &answer);

	if (code != OK || answer.count / 5 > *count)
		return code != OK ? code : TOO_SMALL;
	*count = 0;
	for (const double *row = answer.numbers; row < answer.numbers + answer.count; row += 5) {
		const unsigned long long time_us =
			(unsigned long long)(((double)time(NULL) - row[1]) * 1e6);

		if (time_us > since_us)
			list[(*count)++] =
				(struct process_load){ (unsigned)row[0], time_us,
						       (unsigned)row[2], 99,
						       (unsigned)row[3], (unsigned)row[4] };
	}
	return *count ? OK : NOT_FOUND;
}

struct event_data {
	void *device;
	unsigned long long type, data;
	unsigned gpu_instance, compute_instance;
};

/* `Xids` has every Xid so far, and a set is the number of them that it has passed. */
int nvmlEventSetCreate(unsigned **set)
{
	*set = calloc(1, sizeof(**set));
	return publish("sets", ++sets);
}

int nvmlEventSetFree(unsigned *set)
{
	free(set);
	return publish("sets", --sets);
}

int nvmlDeviceRegisterEvents(void *device, unsigned long long types, unsigned *set)
{
	struct answer answer;
	const int code = ask(device, "nvmlDeviceGetXids", &answer);

	*set = answer.count;
	return types == 8 ? code : BAD_ARGUMENT;
}

int nvmlEventSetWait_v2(unsigned *set, struct event_data *event, unsigned timeout_ms)
{
	struct answer answer;
	const int code = look_up("Xids", &answer);

	if (timeout_ms || code != OK)
		return timeout_ms ? BAD_ARGUMENT : code;
	if (*set >= answer.count)
		return TIMEOUT;
	*event = (struct event_data){ &the_device, 8, (unsigned long long)answer.numbers[(*set)++],
				      UINT_MAX, UINT_MAX };
	return OK;
}

/* `Mig` has the GPU instance of the MIG device at each index, or -1. */
int nvmlDeviceGetMigMode(void *device, unsigned *current, unsigned *pending)
{
	struct answer answer;
	const int code = ask(device, "nvmlDeviceGetMig", &answer);

	*current = *pending = answer.count > 0;
	return code;
}

int nvmlDeviceGetMaxMigDeviceCount(void *device, unsigned *count)
{
	*count = MAX_MIG_DEVICES;
	return device == &the_device ? OK : BAD_ARGUMENT;
}

int nvmlDeviceGetMigDeviceHandleByIndex(void *device, unsigned index, void **mig)
{
	struct answer answer;
	const int code = ask(device, "nvmlDeviceGetMig", &answer);

	if (index >= answer.count || answer.numbers[index] < 0)
		return NOT_FOUND;
	mig_devices[index] = (unsigned)answer.numbers[index];
	*mig = &mig_devices[index];
	return code;
}

int nvmlDeviceGetGpuInstanceId(const unsigned *mig, unsigned *id)
{
	*id = *mig;
	return OK;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *reasons)
{
	return ask_wide(device, __func__, reasons);
}

/* The file has the total, free and used bytes. */
int nvmlDeviceGetMemoryInfo(void *device, unsigned long long bytes[3])
{
	struct answer answer;
	const int code = ask(device, __func__, &answer);

	for (size_t i = 0; i < 3; i++)
		bytes[i] = (unsigned long long)answer.numbers[i];
	return code;
}

#ifndef DRIVER_470
int nvmlDeviceGetCurrentClocksEventReasons(void *device, unsigned long long *reasons)
{
	return ask_wide(device, __func__, reasons);
}

struct memory {
	unsigned version;
	unsigned long long total, reserved, free, used;
};

int nvmlDeviceGetMemoryInfo_v2(void *device, struct memory *memory)
{
	struct answer answer;
	const int code = ask(device, __func__, &answer);

	memory->total = (unsigned long long)answer.numbers[0];
	memory->reserved = (unsigned long long)answer.numbers[1];
	memory->free = (unsigned long long)answer.numbers[2];
	memory->used = (unsigned long long)answer.numbers[3];
	return memory->version == (sizeof(*memory) | 2 << 24) ? code : BAD_VERSION;
}

/* As in drivers 535.43 to 535.86, whose entries have 32 bytes. */
int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, void *list)
{
	return list_processes(device, "nvmlDeviceGetCompute", count, list, 32);
}

static atomic_int samples;

struct gpm_sample {
	double seconds;
	char file[32];
};

int nvmlGpmSampleAlloc(struct gpm_sample **sample)
{
	const int code = publish("samples", samples + 1);

	if (code == 0) {
		samples++;
		*sample = calloc(1, sizeof(**sample));
	}
	return code;
}

int nvmlGpmSampleFree(struct gpm_sample *sample)
{
	free(sample);
	return publish("samples", --samples);
}

static int take_sample(void *device, struct gpm_sample *sample)
{
	struct answer answer;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	sample->seconds = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
	return device == &the_device ? look_up(sample->file, &answer) : BAD_ARGUMENT;
}

int nvmlGpmSampleGet(void *device, struct gpm_sample *sample)
{
	snprintf(sample->file, sizeof(sample->file), "Gpm");
	return take_sample(device, sample);
}

int nvmlGpmMigSampleGet(void *device, unsigned instance, struct gpm_sample *sample)
{
	snprintf(sample->file, sizeof(sample->file), "Gpm.gi%u", instance);
	return take_sample(device, sample);
}

struct gpm_request {
	unsigned version, count;
	struct gpm_sample *first, *second;
	struct {
		unsigned id;
		int status;
		double value;
		char *short_name, *long_name, *unit;
	} metrics[333];
};

/*
 * The file has each metric's value, by id from 0: -1 for one that is unsupported, and -2 for the
 * seconds between the samples.
 */
int nvmlGpmMetricsGet(struct gpm_request *request)
{
	const double seconds = request->second->seconds - request->first->seconds;
	struct answer answer;

	if (request->version != 1 || seconds <= 0.1)
		return BAD_ARGUMENT;
	const int code = look_up(request->second->file, &answer);
	for (unsigned i = 0; i < request->count; i++) {
		const double value = answer.numbers[request->metrics[i].id];

		request->metrics[i].value = value == -2 ? seconds : value;
		request->metrics[i].status = request->metrics[i].value < 0 ? UNSUPPORTED : OK;
	}
	return code;
}
#endif
