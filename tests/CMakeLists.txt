# One suite serves every device. REEL_TEST_DEVICE chooses it, and without a GPU the CUDA runs are
# reported as skipped.
set(folders core autograd losses nn optim training bench)
if(TARGET reel-asr)
  list(APPEND folders speech examples)
endif()

reel_sources(sources support ${folders})
list(APPEND sources ../bench/models.cpp)
add_executable(reel-tests ${sources})
target_include_directories(reel-tests PRIVATE .)
target_link_libraries(reel-tests PRIVATE reel::reel doctest::doctest nlohmann_json::nlohmann_json)
target_compile_definitions(reel-tests PRIVATE DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                              REEL_TEST_FILES="${CMAKE_CURRENT_SOURCE_DIR}")
reel_set_up(reel-tests)
target_compile_options(reel-tests PRIVATE -Wno-unused-result)  # calls that are expected to throw
if(TARGET reel-asr)
  target_link_libraries(reel-tests PRIVATE reel::speech reel_prompts PkgConfig::reel_audio)
  add_dependencies(reel-tests reel-asr reel-example-gpt reel-example-mlp reel-example-custom-op reel-example-pinn)
endif()

# The tests take longer to optimise than to run, apart from their references.
list(FILTER sources EXCLUDE REGEX "/(host|reference|test)\\.cpp$")
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)

function(reel_add_test name environment)
  add_test(NAME ${name} COMMAND reel-tests ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endfunction()

set(speech "*tests/speech/*,*tests/examples/*")
set(framework --reach-all --test-suite-exclude=long "--source-file-exclude=${speech}")
foreach(device cpu cuda)
  reel_add_test(${device}.framework REEL_TEST_DEVICE=${device} ${framework})
  if(TARGET reel-asr)
    reel_add_test(${device}.speech REEL_TEST_DEVICE=${device} "--source-file=${speech}"
                  --test-suite-exclude=long)
  endif()
  reel_add_test(${device}.long REEL_TEST_DEVICE=${device} --test-suite=long)
endforeach()
foreach(simd avx2 none)
  reel_add_test(cpu.simd-${simd} "REEL_TEST_DEVICE=cpu;REEL_SIMD=${simd}" ${framework})
endforeach()

# For the scripts in pretrained/, which need Python and the models, so ctest does not run them.
add_executable(reel-pretrained pretrained/main.cpp)
target_link_libraries(reel-pretrained PRIVATE reel::reel)
target_compile_options(reel-pretrained PRIVATE -O0)
reel_set_up(reel-pretrained)
if(TARGET reel_speech)
  add_executable(reel-speech-logits pretrained/speech_logits.cpp)
  target_link_libraries(reel-speech-logits PRIVATE reel::speech)
  reel_set_up(reel-speech-logits)
endif()

# NVRTC needs no GPU, so generated kernels are compiled wherever the backend is built.
if(TARGET reel_cuda)
  reel_sources(sources backends)
  add_executable(reel-cuda-tests ${sources} support/coverage.cpp support/main.cpp support/test.cpp)
  target_include_directories(reel-cuda-tests PRIVATE .)
  target_link_libraries(reel-cuda-tests PRIVATE reel_cuda reel::reel CUDA::toolkit doctest::doctest)
  target_compile_definitions(reel-cuda-tests PRIVATE $<TARGET_PROPERTY:reel-tests,COMPILE_DEFINITIONS>)
  reel_set_up(reel-cuda-tests)
  add_test(NAME generated-kernels COMMAND reel-cuda-tests --source-file=*)
  add_dependencies(reel-tests reel_cuda)
endif()
