#pragma once

#include "ktune.h"

__attribute__((format(printf, 2, 3), returns_nonnull))
ktune_error *ktune_fail(const char *kind, const char *format, ...);

__attribute__((returns_nonnull)) ktune_error *ktune_out_of_memory(void);
