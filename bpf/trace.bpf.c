// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* trace.bpf.c - the programs of all views, in one object. The tool loads those that a view names.
 */
#include "calls.bpf.h"
#include "cpu.bpf.h"
#include "stacks.bpf.h"
#include "tally.bpf.h"
#include "timeline.bpf.h"

char program_license[] SEC("license") = "Dual MIT/GPL";
