/* A core that this process starts. It ends when its standard input closes, so it cannot outlive us. */

#pragma once

#include <sys/types.h>

#include "ktune.h"

typedef struct {
    pid_t pid; /* 0 if there is none. */
    int input, output;
} ktune_child;

/* Gives the path of the core's connection file. Stop the child after an error too. */
ktune_error *ktune_start_child(ktune_child *child, const char *program, double seconds, char *path, size_t size);
void ktune_stop_child(ktune_child *child);
