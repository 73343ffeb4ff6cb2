# The glob configures the build again once scripts/test has installed the headers.
set(headers ${PROJECT_SOURCE_DIR}/.deps/hip-headers/7)
file(GLOB found CONFIGURE_DEPENDS ${headers}/hip/hip_runtime_api.h)
if(NOT found)
  message(STATUS "The stand-in for HIP is left out until scripts/test has installed HIP's headers")
  return()
endif()
set(rocm ${CMAKE_CURRENT_BINARY_DIR}/rocm)

add_library(stand_in_hip SHARED devices.cc hipblaslt.cc modules.cc runtime.cc streams.cc)
set_target_properties(stand_in_hip PROPERTIES
  OUTPUT_NAME amdhip64 SOVERSION 7 LIBRARY_OUTPUT_DIRECTORY ${rocm})
target_include_directories(stand_in_hip SYSTEM PUBLIC ${headers})
target_compile_definitions(stand_in_hip PUBLIC __HIP_PLATFORM_AMD__)
target_link_libraries(stand_in_hip PRIVATE gemmtune_emulated_gpu)

# Libraries without the compiler's functions hide any real hipRTC, so that wave-clang is used.
file(MAKE_DIRECTORY ${rocm})
file(CREATE_LINK libamdhip64.so.7 ${rocm}/libhiprtc.so.7 SYMBOLIC)
file(CREATE_LINK libamdhip64.so.7 ${rocm}/libamd_comgr.so.3 SYMBOLIC)

# Only with this directory on the path too is there a hipBLASLt.
file(MAKE_DIRECTORY ${rocm}/libraries)
file(CREATE_LINK ../libamdhip64.so.7 ${rocm}/libraries/libhipblaslt.so.1 SYMBOLIC)

add_executable(wave-clang clang.cc)
target_link_libraries(wave-clang PRIVATE gemmtune_emulated_gpu)
set(wrapper $<TARGET_FILE:wave-clang>)
if(GEMMTUNE_SANITIZE)  # A sanitizer maps more than the server lets a compiler have.
  set(script ${CMAKE_CURRENT_BINARY_DIR}/wave-clang-unlimited)
  file(GENERATE OUTPUT ${script}
    CONTENT "#!/bin/sh\nexec prlimit --data=unlimited: -- '${wrapper}' \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(wrapper ${script})
endif()

set(deps stand_in_hip gemmtune_c_api gemmtune_emulate gemmtune_test_support)
gemmtune_test(emulated_hip SOURCES service_test.cc DEPS ${deps} gemmtune_db)
gemmtune_test(emulated_hipblaslt SOURCES hipblaslt_test.cc DEPS ${deps})
gemmtune_test(emulated_hip_slow SOURCES sweeps_test.cc triton_test.cc DEPS ${deps} LABEL slow)
foreach(test emulated_hip_test emulated_hipblaslt_test emulated_hip_slow_test)
  target_compile_definitions(${test} PRIVATE
    WAVE_ROCM="${rocm}" WAVE_CLANG_WRAPPER="${wrapper}")
  add_dependencies(${test} gemmtune_programs wave-clang)
endforeach()
target_compile_definitions(emulated_hip_slow_test PRIVATE
  GEMMTUNE_EXAMPLE="${PROJECT_SOURCE_DIR}/examples/own_kernel")
