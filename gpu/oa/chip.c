#include "gpu/oa/chip.h"

#include "pmc/base/array.h"

#include <stdio.h>
#include <string.h>

static const struct oa_chip chips[] = {
	{ "hsw", 7, OA_FORMAT_HASWELL, 7,
	  "0402 0406 040a 040b 040e 0412 0416 041a 041b 041e 0422 0426 042a 042b 042e "
	  "0a02 0a06 0a0a 0a0b 0a0e 0a12 0a16 0a1a 0a1b 0a1e 0a22 0a26 0a2a 0a2b 0a2e "
	  "0c02 0c06 0c0a 0c0b 0c0e 0c12 0c16 0c1a 0c1b 0c1e 0c22 0c26 0c2a 0c2b 0c2e "
	  "0d02 0d06 0d0a 0d0b 0d0e 0d12 0d16 0d1a 0d1b 0d1e 0d22 0d26 0d2a 0d2b 0d2e" },
	{ "bdw", 8, OA_FORMAT_BROADWELL, 7,
	  "1602 1606 160a 160b 160d 160e 1612 1616 161a 161b 161d 161e "
	  "1622 1626 162a 162b 162d 162e 1632 1636 163a 163b 163d 163e" },
	{ "chv", 8, OA_FORMAT_BROADWELL, 7, "22b0 22b1 22b2 22b3" },
	{ "sklgt2", 9, OA_FORMAT_BROADWELL, 7, "1912 1916 191a 191b 191d 191e 1921" },
	{ "sklgt3", 9, OA_FORMAT_BROADWELL, 7, "1923 1926 1927 192a 192b 192d" },
	{ "sklgt4", 9, OA_FORMAT_BROADWELL, 7, "1932 193a 193b 193d" },
	{ "bxt", 9, OA_FORMAT_BROADWELL, 6, "0a84 1a84 1a85 5a84 5a85" },
	{ "glk", 9, OA_FORMAT_BROADWELL, 6, "3184 3185" },
	{ "kblgt2", 9, OA_FORMAT_BROADWELL, 7,
	  "5912 5916 5917 591a 591b 591c 591d 591e 5921 87c0" },
	{ "kblgt3", 9, OA_FORMAT_BROADWELL, 7, "5923 5926 5927" },
	{ "cflgt2", 9, OA_FORMAT_BROADWELL, 7,
	  "3e91 3e92 3e94 3e96 3e98 3e9a 3e9b 3ea0 3ea3 3ea9 87ca "
	  "9b41 9bc2 9bc4 9bc5 9bc6 9bc8 9bca 9bcc 9be6 9bf6" },
	{ "cflgt3", 9, OA_FORMAT_BROADWELL, 7, "3ea2 3ea5 3ea6 3ea7 3ea8" },
	{ "cnl", 10, OA_FORMAT_BROADWELL, 7,
	  "5a40 5a41 5a42 5a44 5a49 5a4a 5a4c 5a50 5a51 5a52 5a54 5a59 5a5a 5a5c" },
	{ "icl", 11, OA_FORMAT_BROADWELL, 7,
	  "8a50 8a51 8a52 8a53 8a54 8a56 8a57 8a58 8a59 8a5a 8a5b 8a5c 8a5d 8a70 8a71" },
	{ "ehl", 11, OA_FORMAT_BROADWELL, 7,
	  "4541 4551 4555 4557 4570 4571 4e51 4e55 4e57 4e61 4e71" },
	{ "tglgt1", 12, OA_FORMAT_BROADWELL, 7, "9a60 9a68 9a70" },
	{ "tglgt2", 12, OA_FORMAT_BROADWELL, 7, "9a40 9a49 9a59 9a78 9ac0 9ac9 9ad9 9af8" },
	{ "rkl", 12, OA_FORMAT_BROADWELL, 7, "4c80 4c8a 4c8b 4c8c 4c90 4c9a" },
	{ "dg1", 12, OA_FORMAT_BROADWELL, 7, "4905 4906 4907 4908 4909" },
	{ "adl", 12, OA_FORMAT_BROADWELL, 7,
	  "4626 4628 462a 4680 4682 4688 468a 468b 4690 4692 4693 46a0 46a1 46a2 46a3 46a6 "
	  "46a8 46aa 46b0 46b1 46b2 46b3 46c0 46c1 46c2 46c3 46d0 46d1 46d2 46d3 46d4 "
	  "a720 a721 a780 a781 a782 a783 a788 a789 a78a a78b a7a0 a7a1 a7a8 a7a9 a7aa a7ab "
	  "a7ac a7ad" },
	{ "acmgt1", 12, OA_FORMAT_ALCHEMIST, 8,
	  "5693 5694 5695 56a5 56a6 56b0 56b1 56ba 56bb 56bc 56bd 56c1" },
	{ "acmgt2", 12, OA_FORMAT_ALCHEMIST, 8, "5696 5697 56a3 56a4 56b2 56b3" },
	{ "acmgt3", 12, OA_FORMAT_ALCHEMIST, 8,
	  "5690 5691 5692 56a0 56a1 56a2 56be 56bf 56c0 56c2" },
	{ "mtlgt2", 12, OA_FORMAT_ALCHEMIST, 8, "7d41 7d45 7d60 7d67" },
	{ "mtlgt3", 12, OA_FORMAT_ALCHEMIST, 8, "7d51 7d55 7dd1 7dd5" },
};

const struct oa_chip *oa_chip_find(unsigned device)
{
	char id[16];

	snprintf(id, sizeof(id), "%04x", device);
	for (size_t i = 0; i < ARRAY_LEN(chips); i++)
		if (strstr(chips[i].devices, id))
			return &chips[i];
	return NULL;
}
