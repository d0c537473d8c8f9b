/* switch_cost.h - what a kernel's switch costs on this machine. */
#pragma once

/* Below this rate a process is too quiet to judge. */
enum { FEWEST_SWITCHES_PER_SECOND = 1000 };

/* Measures the CPU time of a hand-off between two kernel threads on one CPU, which is the least.
 * The caller stays on that CPU. */
double switch_cost_ns(void);
