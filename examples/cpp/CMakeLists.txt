# With fastsparse and torch installed in the active Python environment:
#
#   cmake -S examples/cpp -B build/example \
#     -DCMAKE_PREFIX_PATH="$(python -c 'import site; print(site.getsitepackages()[0])')"
#   cmake --build build/example && build/example/propagate
cmake_minimum_required(VERSION 3.25)
project(propagate LANGUAGES CXX)

find_package(fastsparse REQUIRED)

add_executable(propagate propagate.cpp)
target_link_libraries(propagate PRIVATE fastsparse::cpu)
