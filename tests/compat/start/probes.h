/* probes.h - describes a uprobe on this process's own code. */
#pragma once

#include "skip.h"
#include <limits.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <sys/syscall.h>

/* The file that holds this code, and where in it. */
static inline long locate(const void *code, char path[PATH_MAX])
{
	FILE *maps = fopen("/proc/self/maps", "r");
	unsigned long from = 0, to, offset = 0, at = (unsigned long)code;
	char line[PATH_MAX + 100];

	while (fgets(line, sizeof line, maps))
		/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers */
		if (sscanf(line, "%lx-%lx %*s %lx %*s %*s %[^\n]", &from, &to, &offset, path) ==
			    4 &&
		    from <= at && at < to)
			break;
	EQ(fclose(maps), 0);
	return (long)(at - from + offset);
}

/* Good until the next call. */
static inline struct perf_event_attr probe_at(const void *code, bool on_return)
{
	static char path[PATH_MAX];
	struct perf_event_attr probe = { .size = sizeof probe, .config = on_return, .inherit = 1 };
	int type = open("/sys/bus/event_source/devices/uprobe/type", O_RDONLY);
	char digits[16] = "";

	need(type >= 0 && read(type, digits, sizeof(digits) - 1) > 0, "uprobes");
	OK(close(type));
	probe.type = strtoul(digits, NULL, 10);
	probe.probe_offset = locate(code, path);
	probe.uprobe_path = (unsigned long)path;
	return probe;
}

/* An event that threads inherit loses hits while any starts or ends, as weft's may at any time. So
 * there is one for each CPU. */
static inline int *count_on_every_cpu(struct perf_event_attr probe)
{
	int *events = calloc(cpus(), sizeof(*events));

	for (int cpu = 0; cpu < cpus(); cpu++) {
		events[cpu] = (int)syscall(SYS_perf_event_open, &probe, -1, cpu, -1, 0);
		need(events[cpu] >= 0, "the right to use uprobes on every CPU");
	}
	return events;
}

static inline long hits_so_far(const int *events)
{
	long total = 0, hits;

	for (int cpu = 0; cpu < cpus(); cpu++) {
		EQ(read(events[cpu], &hits, sizeof(hits)), sizeof(hits));
		total += hits;
	}
	return total;
}
