# One suite serves every device. REEL_TEST_DEVICE chooses it, and without a GPU the CUDA runs are
# reported as skipped.
set(folders core compiler autograd state nn optim losses training bench)
if(TARGET reel-asr)
  list(APPEND folders data onnx speech tools examples)
endif()

# The tests take longer to optimise than to run, apart from their references.
function(reel_set_up_tests target)
  target_link_libraries(${target} PUBLIC reel::reel)
  reel_set_up(${target})
  target_compile_options(${target} PRIVATE -O0 -Wno-unused-result)  # calls that are expected to throw
endfunction()
set_source_files_properties(support/host.cpp support/test.cpp losses/ctc/reference.cpp
                            PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

reel_sources(sources support)
add_library(reel_test_support STATIC ${sources})
target_include_directories(reel_test_support PUBLIC .)
target_link_libraries(reel_test_support PUBLIC doctest::doctest nlohmann_json::nlohmann_json)
target_compile_definitions(reel_test_support PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS
                                             PRIVATE REEL_TEST_FILES="${CMAKE_CURRENT_SOURCE_DIR}")
reel_set_up_tests(reel_test_support)

reel_sources(sources ${folders})
add_executable(reel-tests ${sources} ../bench/models.cpp)
target_link_libraries(reel-tests PRIVATE reel_test_support)
reel_set_up_tests(reel-tests)
reel_precompile_headers(reel-tests)
target_precompile_headers(reel-tests PRIVATE support/test.hpp)
if(TARGET reel-asr)
  add_subdirectory(fuzz)
  target_link_libraries(reel-tests PRIVATE reel::data reel::onnx reel_readers reel_prompts PkgConfig::reel_audio)
  add_dependencies(reel-tests reel-asr reel-example-gpt reel-example-mlp reel-example-custom-op reel-example-pinn
                   reel-example-ctc)
endif()

# Idle threads sleep, so that two suites can share the cores. Jobs of several ranks run alone.
function(reel_add_test name environment)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment};OMP_WAIT_POLICY=passive"
                                          SKIP_RETURN_CODE 77)
  if(name MATCHES "[.](ranks|launched)")
    set_tests_properties(${name} PROPERTIES RUN_SERIAL ON)
  endif()
endfunction()

set(speech "*tests/speech/*,*tests/tools/*,*tests/examples/*")
set(framework reel-tests --reach-all --test-suite-exclude=long "--source-file-exclude=${speech}")
foreach(device cpu cuda)
  reel_add_test(${device}.framework REEL_TEST_DEVICE=${device} ${framework})
  if(TARGET reel-asr)
    reel_add_test(${device}.speech REEL_TEST_DEVICE=${device} reel-tests
                  "--source-file=${speech}" --test-suite-exclude=long)
  endif()
  reel_add_test(${device}.long REEL_TEST_DEVICE=${device} reel-tests --test-suite=long)
endforeach()
set(kernels "*tests/autograd/ops/*,*tests/losses/*,*tests/nn/*,*/fusion_test.cpp,*/random_test.cpp,*/trajectories_test.cpp")
foreach(simd avx2 none)
  reel_add_test(cpu.simd-${simd} "REEL_TEST_DEVICE=cpu;REEL_SIMD=${simd}" reel-tests
                "--source-file=${kernels}" --test-suite-exclude=long)
endforeach()

# For ThreadSanitizer, which is spared building the rest. reel-tests has these tests too.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  add_executable(reel-thread-tests training/data/threads_test.cpp training/data/loader_test.cpp)
  target_link_libraries(reel-thread-tests PRIVATE reel_test_support)
  reel_set_up_tests(reel-thread-tests)
  reel_add_test(threads REEL_TEST_DEVICE=cpu reel-thread-tests --source-file=*)
endif()

add_subdirectory(docs)

if(REEL_INSTALL AND PROJECT_IS_TOP_LEVEL)
  reel_add_test(installed
    "CMAKE_GENERATOR=${CMAKE_GENERATOR};CXX=${CMAKE_CXX_COMPILER};CXXFLAGS=${CMAKE_CXX_FLAGS};LDFLAGS=${CMAKE_EXE_LINKER_FLAGS}"
    "${CMAKE_CURRENT_SOURCE_DIR}/installed/check.sh" "${CMAKE_COMMAND}" "${PROJECT_BINARY_DIR}")
endif()

# Every rank of a job runs the tests in ranks/. Those in launched/ start whole jobs, and watch them.
if(TARGET reel_mpi)
  add_executable(reel-rank-tests ranks/collectives_test.cpp ranks/data_parallel_test.cpp
                                 ranks/sharding_test.cpp)
  add_executable(reel-launch-tests launched/job_test.cpp)
  if(TARGET reel-asr)
    target_sources(reel-launch-tests PRIVATE launched/reel_asr_ranks_test.cpp)
    target_sources(reel-rank-tests PRIVATE ranks/speech_batches_test.cpp)
    target_link_libraries(reel-rank-tests PRIVATE reel::speech)
  endif()
  add_executable(reel-test-job launched/job.cpp)
  reel_set_up_tests(reel-test-job)
  foreach(target reel-rank-tests reel-launch-tests)
    target_link_libraries(${target} PRIVATE reel_test_support)
    reel_set_up_tests(${target})
  endforeach()
  foreach(device cpu cuda)
    set(environment REEL_TEST_DEVICE=${device})
    reel_add_test(${device}.unlaunched ${environment} reel-rank-tests --minimal)
    foreach(ranks 1 2 3)
      reel_add_test(${device}.ranks-${ranks} ${environment} ${MPIEXEC_EXECUTABLE} --allow-run-as-root
                    --timeout 300 --host localhost:${ranks} -n ${ranks} $<TARGET_FILE:reel-rank-tests> --minimal)
    endforeach()
    reel_add_test(${device}.launched ${environment} reel-launch-tests --minimal)
  endforeach()
endif()

# For the scripts in pretrained/, which need Python and the models, so ctest does not run them.
if(TARGET reel_speech)
  add_executable(reel-pretrained pretrained/main.cpp)
  target_link_libraries(reel-pretrained PRIVATE reel::onnx)
  reel_set_up_tests(reel-pretrained)
  foreach(name logits loss)
    add_executable(reel-speech-${name} pretrained/speech_${name}.cpp)
    target_link_libraries(reel-speech-${name} PRIVATE reel::speech)
    reel_set_up(reel-speech-${name})
  endforeach()
endif()

# For `./dev exports`, which runs what Reel exports in the real runtimes.
if(TARGET reel_onnx)
  add_executable(reel-export-cases export/cases.cpp ../bench/models.cpp)
  target_link_libraries(reel-export-cases PRIVATE reel::onnx)
  reel_set_up_tests(reel-export-cases)
endif()

# For op_db/check.py, which calls Reel's operations from PyTorch.
if(TARGET reel_data)
  add_library(reel_op_db MODULE op_db/operations.cpp)
  target_link_libraries(reel_op_db PRIVATE reel::data nlohmann_json::nlohmann_json)
  reel_set_up_tests(reel_op_db)
endif()

# NVRTC needs no GPU, so generated kernels are compiled wherever the backend is built.
if(TARGET reel_cuda)
  reel_sources(sources backends)
  add_executable(reel-cuda-tests ${sources})
  target_link_libraries(reel-cuda-tests PRIVATE reel_test_support reel_gpu)
  reel_set_up_tests(reel-cuda-tests)
  add_test(NAME generated-kernels COMMAND reel-cuda-tests --source-file=*)
  add_dependencies(reel-tests reel_cuda)
  add_dependencies(reel-cuda-tests reel_cuda)
endif()
