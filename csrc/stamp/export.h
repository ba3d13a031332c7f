#pragma once

// Marks an entry point of a native library. Its name must start with `fastsparse_`.
#define FASTSPARSE_EXPORT extern "C" __attribute__((visibility("default")))
