// The build stamp: one line of JSON in every binary that says what it was built from and for.
#pragma once

#include "stamp/export.h"

FASTSPARSE_EXPORT const char* fastsparse_build_stamp();
