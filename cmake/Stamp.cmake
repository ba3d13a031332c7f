set(FASTSPARSE_NATIVE_DIR fastsparse/_native)

# Hidden visibility alone still exports standard-library templates and the static CUDA runtime.
function(fastsparse_restrict_exports target prefix)
  if(APPLE)
    target_link_options(${target} PRIVATE "LINKER:-exported_symbol,_${prefix}*")
  else()
    set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
    file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${prefix}*; local: *; };\n")
    target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  endif()
endfunction()

# fastsparse_add_native_library(<target> [NO_INSTALL] <source>...)
#
# A library for PyTorch to load. It carries the build stamp, exports only its `fastsparse_*` C
# entry points, and is installed beside the Python loader.
function(fastsparse_add_native_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg NO_INSTALL "" "")
  add_library(${target} SHARED ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${target} PRIVATE fastsparse_stamp fastsparse_device_check)
  # Named ahead of libtorch, which happens to export parts of it that a later torch may not.
  target_link_libraries(${target} PRIVATE $<$<PLATFORM_ID:Linux>:stdc++>)
  fastsparse_restrict_exports(${target} fastsparse_)
  set_target_properties(${target} PROPERTIES
    SUFFIX .so
    INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/../../torch/lib")
  if(NOT arg_NO_INSTALL)
    install(TARGETS ${target} LIBRARY DESTINATION ${FASTSPARSE_NATIVE_DIR})
  endif()
endfunction()
