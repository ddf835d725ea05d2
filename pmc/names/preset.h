#pragma once

/* Presets: named sets of events, each with alternatives for different machines. */

#include "pmc/source.h"

/* perf's umc_cas_cmd.rd and .wr, from Zen 4 on. Each moves 64 bytes. */
#define AMD_CAS_READS "amd_umc/event=0xa,rdwrmask=1/"
#define AMD_CAS_WRITES "amd_umc/event=0xa,rdwrmask=2/"

/* As source_ops.preset. */
int preset_find(const char *name, struct preset *preset, struct error *err);
/* Adds the name of each preset that this machine supports, each after a blank. */
int preset_list(struct text *out, struct error *err);
