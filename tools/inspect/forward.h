/* forward.h - the way from `weft` to weft-inspect. */
#pragma once

/* Replaces this process with the command that argv[0] names. Returns a status only on failure. */
int forward(int argc, char **argv);
