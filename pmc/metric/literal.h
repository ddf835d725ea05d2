#pragma once

/* The constants of metric expressions, such as #SMT_on and #num_packages. */

#include "pmc/target/target.h"

/* A NULL target stands for the whole machine. Fails with EINVAL for an unknown name. */
int literal_value(const char *name, const struct target *target, double *value, struct error *err);
/* Whether the literal is a number of CPUs, cores, dies or packages. */
bool literal_counts_cpus(const char *name);
