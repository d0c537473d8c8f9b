/* nodes.c - libnuma's account of the nodes, for `weft doctor`. It is here because loading that
 * library would slow every `weft run`. */
#include <numa.h>
#include <stdio.h>

#include "base/mask.h"
#include "commands.h"

static void print_node(int node)
{
	struct bitmask *bits = numa_allocate_cpumask();
	struct cpu_mask cpus = { { 0 } };
	char list[4096];

	numa_node_to_cpus(node, bits);
	for (unsigned cpu = 0; cpu < MIN(bits->size, MAX_CPUS); cpu++)
		if (numa_bitmask_isbitset(bits, cpu))
			mask_add(&cpus, cpu);
	numa_free_cpumask(bits);
	printf("  node %d: CPUs %s, %lld MiB, distances", node,
	       mask_format(&cpus, list, sizeof(list)),
	       MAX(numa_node_size64(node, NULL), 0) / (long long)MIB);
	for (int other = 0; other <= numa_max_node(); other++)
		if (numa_bitmask_isbitset(numa_nodes_ptr, other))
			printf(" %d", numa_distance(node, other));
	putchar('\n');
}

int nodes_main(int argc __attribute__((unused)), char **argv __attribute__((unused)))
{
	if (numa_available() < 0) {
		puts("  the kernel's NUMA calls are not available");
		return 0;
	}
	for (int node = 0; node <= numa_max_node(); node++)
		if (numa_bitmask_isbitset(numa_nodes_ptr, node))
			print_node(node);
	return 0;
}
