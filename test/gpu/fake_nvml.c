/*
 * Stands in for libnvidia-ml. A function's answer is the file of its name in $FAKE_NVML: numbers,
 * or "error CODE". Without the file it is unsupported. The file `users` says how often the library
 * is initialised at present, and `samples` how many GPM samples are allocated.
 */

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
	OK = 0,
	UNINITIALISED = 1,
	BAD_ARGUMENT = 2,
	UNSUPPORTED = 3,
	NOT_FOUND = 6,
	TOO_SMALL = 7,
	NO_DRIVER = 9,
	BAD_VERSION = 25,
	MAX_NUMBERS = 1024,
};

struct answer {
	double numbers[MAX_NUMBERS];
	unsigned count;
};

static atomic_int users, samples;
static char the_device;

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
	const int code = look_up(function + strlen("nvmlDeviceGet"), answer);

	if (users <= 0)
		return UNINITIALISED;
	return device == &the_device ? code : BAD_ARGUMENT;
}

static int ask_number(const void *device, const char *function, unsigned index, unsigned *number)
{
	struct answer answer;
	const int code = ask(device, function, &answer);

	*number = (unsigned)answer.numbers[index];
	return code;
}

int nvmlInit_v2(void)
{
	struct answer answer;
	const int code = look_up("Init", &answer);

	if (code != OK && code != UNSUPPORTED)
		return code;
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

int nvmlDeviceGetHandleByPciBusId_v2(const char *slot, void **device)
{
	*device = &the_device;
	return strcmp(slot, "0000:00:09.0") == 0 ? OK : NOT_FOUND;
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

int nvmlDeviceGetTotalEnergyConsumption(void *device, unsigned long long *millijoules)
{
	struct answer answer;
	const int code = ask(device, __func__, &answer);

	*millijoules = (unsigned long long)answer.numbers[0];
	return code;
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

struct process {
	unsigned pid;
	unsigned long long bytes;
	unsigned gpu_instance, compute_instance;
};

/* The file has a pid and its bytes, or -1, for each. */
static int list_processes(void *device, const char *function, unsigned *count, struct process *list)
{
	struct answer answer;
	const int code = ask(device, function, &answer);
	const unsigned room = *count;

	*count = answer.count / 2;
	if (code != OK || *count > room)
		return code != OK ? code : TOO_SMALL;
	for (size_t i = 0; i < *count; i++)
		list[i] = (struct process){
			.pid = (unsigned)answer.numbers[2 * i],
			.bytes = (unsigned long long)(long long)answer.numbers[2 * i + 1],
		};
	return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, struct process *list)
{
	return list_processes(device, __func__, count, list);
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(void *device, unsigned *count, struct process *list)
{
	return list_processes(device, __func__, count, list);
}

/* A sample is the time at which it was taken. */
int nvmlGpmSampleAlloc(double **sample)
{
	*sample = calloc(1, sizeof(**sample));
	return publish("samples", ++samples);
}

int nvmlGpmSampleFree(double *sample)
{
	free(sample);
	return publish("samples", --samples);
}

int nvmlGpmSampleGet(void *device, double *sample)
{
	struct answer answer;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	*sample = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
	return ask(device, "nvmlDeviceGetGpm", &answer);
}

struct gpm_request {
	unsigned version, count;
	double *first, *second;
	struct {
		unsigned id;
		int status;
		double value;
		char *short_name, *long_name, *unit;
	} metrics[333];
};

/* The file has each metric's value, by id from 0, and -1 for one that is unsupported. */
int nvmlGpmMetricsGet(struct gpm_request *request)
{
	struct answer answer;

	if (request->version != 1 || *request->second - *request->first <= 0.1)
		return BAD_ARGUMENT;
	const int code = look_up("Gpm", &answer);
	for (unsigned i = 0; i < request->count; i++) {
		request->metrics[i].value = answer.numbers[request->metrics[i].id];
		request->metrics[i].status = request->metrics[i].value < 0 ? UNSUPPORTED : OK;
	}
	return code;
}
