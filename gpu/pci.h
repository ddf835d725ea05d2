#pragma once

/* What the PCI bus says of GPUs, whether or not they have a driver. None of it wakes a card. */

#include "gpu/card/formats.h"
#include "pmc/base/error.h"

struct pci_slots {
	char (*names)[MAX_DRM_NAME + 1]; /* to be freed */
	size_t count;
};

/*
 * Lists Intel's, AMD's and NVIDIA's GPUs in address order. Leaves out virtual functions, cards that
 * are set aside for virtual machines, and those for which no driver is installed.
 */
int pci_list_gpus(struct pci_slots *slots, struct error *err);
/* Orders addresses such as 0000:03:00.0. */
int pci_compare_slots(const char *a, const char *b);
/* The device's name in pci.ids, or else its ids. Fails only on a shortage. */
int pci_model(const struct identity *identity, char *model, size_t size, struct error *err);
