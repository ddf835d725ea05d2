"""gpu_metrics.py FORMAT.CONTENT [FIELD=VALUE]...: writes amdgpu's table to standard output.

The structures are those of kgd_pp_interface.h, with unused neighbours merged into arrays. As in the
driver, a field that is not given is all ones. A FIELD is a path, as in xcp_stats.1.vcn_busy.0.
"""

import ctypes
import sys

U16, U32, U64 = ctypes.c_uint16, ctypes.c_uint32, ctypes.c_uint64


def struct(*groups):
    fields = [field for group in groups for field in group.items()]
    return type("table", (ctypes.Structure,), {"_fields_": fields})


def partitions(jpeg, accumulators):
    one = dict(inst=U32 * 8, jpeg=U16 * jpeg, vcn_busy=U16 * 4, acc=U64 * 8 * accumulators)
    return dict(
        firmware_timestamp=U64,
        clocks=U16 * 21,
        num_partition=U16,
        xcp_stats=struct(one) * 8,
        recovery=U32,
    )


HEADER = dict(size=U16, format=ctypes.c_uint8, content=ctypes.c_uint8)
ENERGY = dict(energy_accumulator=U64, system_clock_counter=U64)
ACTIVITY = dict(gfx_activity_acc=U32, mem_activity_acc=U32)
NAVI = [
    dict(temperatures=U16 * 6, loads=U16 * 2, average_mm_activity=U16, power=U16),
    ENERGY,
    dict(clocks=U16 * 14, throttle_status=U32, fan_and_link=U16 * 4),
    ACTIVITY,
    dict(hbm=U16 * 4, firmware_timestamp=U64, voltages=U16 * 4, indep_throttle_status=U64),
]
APU = dict(
    temperatures=U16 * 12,
    average_gfx_activity=U16,
    average_mm_activity=U16,
    system_clock_counter=U64,
    powers=U16 * 12,
    clocks=U16 * 22,
    throttle_status=U32,
    fan=U16 * 4,
)
INDEP = dict(indep_throttle_status=U64)
SENSORS = dict(temperatures=U16 * 3, power=U16, loads=U16 * 2)
VCN = dict(vcn_activity=U16 * 4)
LINKS = dict(lock=U32, links=U16 * 4, **ACTIVITY, pcie=U64 * 5)
STATUS = [ENERGY, dict(throttle_status=U32), LINKS]
XGMI = dict(naks=U32 * 2, xgmi=U64 * 16)
THROTTLERS = ["prochot", "ppt", "socket_thm", "vr_thm", "hbm_thm"]
RESIDENCIES = dict(accumulation_counter=U32, **{f"{t}_residency_acc": U32 for t in THROTTLERS})
MI300 = [ENERGY, RESIDENCIES, LINKS, XGMI]
MI300_1_7 = [SENSORS, dict(bandwidth=U64), *MI300, dict(link_status=U16 * 9)]
VERSIONS = {
    "1.3": NAVI,
    "1.4": [SENSORS, VCN, *STATUS],
    "1.5": [SENSORS, VCN, dict(jpeg=U16 * 32), *STATUS, XGMI],
    "1.6": [SENSORS, *MI300, partitions(32, 1)],
    "1.7": [*MI300_1_7, partitions(32, 2)],
    "1.8": [*MI300_1_7, partitions(40, 5)],
    "2.1": [APU],
    "2.2": [APU, INDEP],
    "2.3": [APU, INDEP, dict(averages=U16 * 12)],
    "2.4": [APU, INDEP, dict(averages=U16 * 18)],
}

table = struct(HEADER, *VERSIONS[sys.argv[1]])()
ctypes.memset(ctypes.byref(table), 0xFF, ctypes.sizeof(table))
table.size = ctypes.sizeof(table)
table.format, table.content = map(int, sys.argv[1].split("."))
for assignment in sys.argv[2:]:
    path, value = assignment.split("=")
    *steps, last = path.split(".")
    place = table
    for step in steps:
        place = place[int(step)] if step.isdigit() else getattr(place, step)
    if last.isdigit():
        place[int(last)] = int(value, 0)
    else:
        getattr(place, last)
        setattr(place, last, int(value, 0))
sys.stdout.buffer.write(bytes(table))
