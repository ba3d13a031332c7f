# Compiling takes far longer than the instrumented tests run, so each check is compiled once and as a
# call: nothing is unrolled, and `always_inline`, which would copy a helper's checks into each of its
# callers, is defined away.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-Og;-g1;-fno-omit-frame-pointer>"
  "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=asan-instrumentation-with-call-threshold=0>")
add_compile_definitions(always_inline=)
add_link_options(${sanitizers})
