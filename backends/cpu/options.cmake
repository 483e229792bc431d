# How the kernels in the target `reel_cpu` are compiled, here and in the Python package.

# The first two let loops with sqrt and with choices vectorise, and change no value. Kernels view
# memory by element type alone, and integers wrap as they do on a GPU.
target_compile_options(reel_cpu PRIVATE -fno-math-errno -fno-trapping-math -ffp-contract=fast
                                        -fno-strict-aliasing -fwrapv)
# clang reports each loop that it may vectorise but cannot, such as one of integer divisions.
target_compile_options(reel_cpu PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)

# Each of Highway's targets costs build time. On x86 three serve: AVX-512, AVX2 and the baseline.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(disabled "HWY_SSSE3|HWY_SSE4|(HWY_AVX3-1)")
else()
  set(disabled "HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128")  # the kernels need a fixed width
endif()
target_compile_definitions(reel_cpu PUBLIC "HWY_DISABLED_TARGETS=(${disabled})")
