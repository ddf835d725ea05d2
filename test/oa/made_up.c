#include "test/oa/made_up.h"

#include <string.h>

void made_up_record(const struct made_up *gpu, uint32_t type, const void *payload, size_t size)
{
	const uint32_t header[] = { type, (uint32_t)(size + 8) << 16 };

	fwrite(header, sizeof(header), 1, gpu->out);
	if (size)
		fwrite(payload, size, 1, gpu->out);
}

size_t made_up_topology(uint8_t topology[static 32], uint8_t subslices)
{
	const uint16_t header[] = { 0, 1, 8, 8, 1, 1, 2, 1 };

	memset(topology, 0, 32);
	memcpy(topology, header, sizeof(header));
	topology[16] = 1;
	topology[17] = subslices;
	memset(topology + 18, 0xff, 8);
	return 32;
}

static void add_clocks(const struct made_up *gpu, uint64_t cpu_ns, uint64_t ticks)
{
	const uint64_t clocks[] = { cpu_ns, ticks };

	made_up_record(gpu, 65539, clocks, sizeof(clocks));
}

void made_up_opening(const struct made_up *gpu, const char *set, const char *uuid)
{
	const uint32_t version[] = { 1, 0 };
	uint32_t device[84] = { MADE_UP_HZ, 0, gpu->device, gpu->revision, 300000000, 1200000000 };
	uint8_t topology[32];

	device[8] = gpu->format;
	snprintf((char *)&device[9], 256, "%s", set);
	snprintf((char *)&device[73], 40, "%s", uuid);
	made_up_record(gpu, 65536, version, sizeof(version));
	made_up_record(gpu, 65537, device, sizeof(device));
	made_up_record(gpu, 65538, topology, made_up_topology(topology, gpu->subslices));
	add_clocks(gpu, 1000, 1);
}

void made_up_closing(const struct made_up *gpu)
{
	add_clocks(gpu, 100000000000, 0x7fffffff);
}

void made_up_report(const struct made_up *gpu, const struct counters *counters, uint32_t context)
{
	uint32_t words[64] = { 1 << 19 | (context ? 1 << 16 | 1 << 25 : 0), counters->time,
			       context };
	uint8_t *tops = (uint8_t *)&words[40];

	if (gpu->format == 5) {
		for (int i = 0; i < 45; i++)
			words[3 + i] = counters->a[i];
	} else {
		words[3] = counters->clock;
		for (int i = 0; i < 36; i++)
			words[4 + i] = counters->a[i];
		for (int i = 0; i < 32; i++)
			tops[i] = counters->a[i] >> 32;
	}
	if (gpu->format == 12) {
		words[40] = counters->a[36];
		words[46] = counters->a[37];
	}
	for (int i = 0; i < 16; i++)
		words[48 + i] = counters->b_and_c[i];
	made_up_record(gpu, 1, words, sizeof(words));
}

static uint64_t rising(uint64_t n, uint64_t step)
{
	return n * step - 5 * step / 2;
}

struct counters made_up_steady(uint64_t n)
{
	return (struct counters){
		.time = rising(n, MADE_UP_HZ / 100),
		.clock = rising(n, 10000000),
		.a = { [0] = rising(n, 7500000), [4] = rising(n, UINT64_C(1) << 33) },
		.b_and_c = { [0] = rising(n, 3), [8] = rising(n, 10000000) },
	};
}
