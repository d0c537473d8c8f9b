/* forward.h - the way from `weft` to weft-inspect. */
#pragma once

/* The command line that runs the command which argv[0] names, from malloc. */
char **forward_words(int argc, char **argv);
/* Replaces this process with the command that argv[0] names. Returns a status only on failure. */
int forward(int argc, char **argv);
