/* stats.h - the report that --stats prints: lines of "weft: GROUP KEY=VALUE ...". */
#pragma once

void stats_print(void);
