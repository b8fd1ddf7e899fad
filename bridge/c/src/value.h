/* Reading the fields of a map that may hold anything. */

#pragma once

#include "ktune.h"

bool ktune_field_is(ktune_value map, const char *name, const char *text);
/* Of a received map. "" if the field is no text. */
const char *ktune_field_text(ktune_value map, const char *name);
/* -1 if the field is no integer from 0 up. */
int64_t ktune_field_count(ktune_value map, const char *name);
