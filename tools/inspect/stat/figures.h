/* figures.h - what `weft stat` says about a process, as JSON. Every format is made from that. */
#pragma once

#include "process/service.h"

/* What has been counted since `before`, or since the start if that is NULL. It also gives the
 * `latency` as a distribution. */
json_t *figures_of(const struct member *member, const struct snapshot *before,
		   struct distribution *latency);
/* The sum of all members, and under `processes` a summary of each. `interval` is 0 for totals. */
json_t *figures_of_service(const struct service *service, int64_t interval,
			   struct distribution *latency);
