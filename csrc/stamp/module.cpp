#include <pybind11/pybind11.h>

#include "stamp/stamp.h"

PYBIND11_MODULE(_build_info, module) {
  module.def("stamp", &fastsparse_build_stamp, "The build stamp, as JSON.");
}
