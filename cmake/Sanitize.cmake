# -O1 compiles the instrumented kernels several times faster than -O3.
set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${sanitizers};-O1;-g1;-fno-omit-frame-pointer>")
add_link_options(${sanitizers})
