/* doctor.c - `weft doctor`: the machine, what weft would do on it, and what stands in its way. */
#include <error.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../command.h"
#include "../inspect/forward.h"
#include "../launch.h"
#include "checks.h"
#include "numa/placement.h"

enum { LIST_BYTES = 4096 };

static const char *listed(const struct cpu_mask *mask)
{
	static char text[LIST_BYTES];

	return mask_format(mask, text, sizeof(text));
}

static void print_nodes(void)
{
	fflush(stdout);
	pid_t child = fork();

	if (!child)
		_exit(forward(1, (char *[]){ "weft nodes", NULL }));
	if (child > 0)
		waitpid(child, NULL, 0);
}

static void print_topology(const struct machine *machine)
{
	puts("Topology");
	print_nodes();
	printf("  allowed CPUs: %s\n", listed(&machine->allowed));
	if (machine->quota)
		printf("  cgroup quota: %u CPU%s\n", machine->quota, machine->quota > 1 ? "s" : "");
	else
		puts("  cgroup quota: none");
	printf("  memory policy: %s\n", machine->has_policy ? "set, and left in force" : "default");
}

static void print_planned_node(const struct placement *plan, const struct node_plan *node)
{
	if (node->id < 0)
		printf("  any node: ");
	else
		printf("  node %d: ", node->id);
	printf("%u carrier%s on CPUs %s", node->carrier_count, node->carrier_count > 1 ? "s" : "",
	       listed(&node->cpus));
	if (node->memory_id >= 0)
		printf(", stacks on node %d", node->memory_id);
	for (unsigned i = 1; i < plan->node_count; i++)
		printf(i == 1 ? ", steals from node %d" : " then %d",
		       plan->nodes[node->by_distance[i]].id);
	putchar('\n');
}

static void print_placement(const struct machine *machine)
{
	static const char *const pinning[] = {
		[PIN_NODE] = "each pinned to its node",
		[PIN_CPU] = "each pinned to one CPU",
		[PIN_NONE] = "not pinned",
	};
	static struct placement plan;

	placement_plan(&plan, machine, &options);
	printf("\nPlacement\n  %u carrier%s, %s\n", plan.carrier_count,
	       plan.carrier_count > 1 ? "s" : "", pinning[options.pin]);
	for (unsigned i = 0; i < plan.node_count; i++)
		print_planned_node(&plan, &plan.nodes[i]);
	printf("  policy for kernel threads: %s\n", policy_name());
}

static int doctor_main(int argc, char **argv)
{
	const struct argp_child children[] = { { .argp = launch_options() }, { 0 } };
	const struct argp parser = {
		.doc = "Prints the machine's topology, the placement that `weft run` would use with "
		       "the same options, and each thing that weft depends on.\v"
		       "Exits with 0 if programs get virtual threads here, 1 if they do not, and 2 for "
		       "a wrong option.",
		.children = children,
	};
	static struct machine machine, narrowed;
	char wrong[PLACEMENT_ERROR_BYTES];

	if (argp_parse(&parser, argc, argv, 0, NULL, NULL))
		return EXIT_USAGE;
	machine_detect(&machine);
	narrowed = machine;
	if (!placement_restrict(&narrowed, &options, wrong))
		error(EXIT_USAGE, 0, "%s", wrong);
	print_topology(&machine);
	print_placement(&narrowed);
	puts("\nRequirements");
	return checks_report() ? EXIT_SUCCESS : EXIT_FAILURE;
}

COMMAND(doctor, "show the topology, the placement and what weft needs here", doctor_main);
