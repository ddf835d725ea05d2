#pragma once

/* perf's umc_cas_cmd.rd and .wr, from Zen 4 on. Each moves 64 bytes. */
#define AMD_CAS_READS "amd_umc/event=0xa,rdwrmask=1/"
#define AMD_CAS_WRITES "amd_umc/event=0xa,rdwrmask=2/"

/* Frees the events that figures_derive has looked up. */
void figures_finish(void);
