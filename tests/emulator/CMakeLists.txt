# The emulator needs AddressSanitizer, which cannot be combined with ThreadSanitizer.
if(GEMMTUNE_SANITIZE MATCHES thread)
  return()
endif()

# Its own code is optimized, and not checked: only the kernels that it loads are.
add_executable(wave-device
  device/accesses.cc device/block.cc device/cross_lane.cc device/fault.cc device/fibre.cc
  device/instructions.cc device/lds.cc device/main.cc device/matrix.cc device/nvidia.cc)
target_link_libraries(wave-device PRIVATE gemmtune_base)
target_compile_options(wave-device PRIVATE -O2 -g1 -fno-sanitize=all -fcf-protection=none)
target_link_options(wave-device PRIVATE -fsanitize=address)
set_target_properties(wave-device PROPERTIES ENABLE_EXPORTS ON)

gemmtune_library(emulated_gpu SOURCES emulated_gpu.cc host_build.cc DEPS gemmtune_base PkgConfig::re2)
target_compile_definitions(gemmtune_emulated_gpu PRIVATE
  WAVE_DEVICE="$<TARGET_FILE:wave-device>"
  WAVE_SOURCE_ROOT="${PROJECT_SOURCE_DIR}" WAVE_BUILD_DIRECTORY="${CMAKE_CURRENT_BINARY_DIR}/built")
add_dependencies(gemmtune_emulated_gpu wave-device)

gemmtune_library(emulate
  SOURCES emulate.cc emulated_driver.cc layer_sample.cc prepacked_sample.cc sample.cc tensor.cc
  DEPS gemmtune_emulated_gpu gemmtune_kernels gemmtune_runtime)
set_source_files_properties(sample.cc tensor.cc PROPERTIES COMPILE_OPTIONS -O2)

add_executable(emulate emulate_main.cc)
target_link_libraries(emulate PRIVATE gemmtune_emulate)

gemmtune_test(emulator SOURCES device/instructions.cc families_test.cc model_test.cc mutation_test.cc
  DEPS gemmtune_emulate)
gemmtune_test(emulator_slow SOURCES candidates_test.cc DEPS gemmtune_emulate LABEL slow)
add_subdirectory(hip)
