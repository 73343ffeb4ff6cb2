// The stand-in's kernels. It takes real code objects, and runs what clang.cc built beside them.
#include <elf.h>

#include <cstring>
#include <limits>

#include "tests/emulator/hip/runtime.h"
#include "tests/emulator/host_build.h"

using namespace gemmtune;
using namespace gemmtune::stand_in;

struct ihipModule_t {
  int device = 0;
  Path build;
};

struct ihipModuleSymbol_t {
  int device = 0;
  wave::Loaded kernel;
};

namespace {

// The low byte of a code object's e_flags.
unsigned MachineOf(const std::string& arch) {
  const std::map<std::string, unsigned> machines = {
      {"gfx90a", 0x3F}, {"gfx942", 0x4C}, {"gfx950", 0x4F}, {"gfx1100", 0x41}, {"gfx1201", 0x4E}};
  return machines.at(arch);
}

}  // namespace

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  const Call call;
  call.RequireNoCapture();
  if (std::memcmp(image, ELFMAG, SELFMAG) != 0) return Call::Fail(hipErrorInvalidImage);
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof(header));
  if (header.e_machine != EM_AMDGPU || (header.e_flags & 0xFF) != MachineOf(Arch())) {
    return Call::Fail(hipErrorNoBinaryForGpu);
  }
  // The section headers come last.
  const Path build = HostBuildOf(
      {static_cast<const char*>(image), header.e_shoff + header.e_shnum * header.e_shentsize});
  call.Require(exists(build), "the stand-in runs only what wave-clang has compiled");
  *module = call.Adopt(ihipModule_t{ThisThread().device, build});
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  const Call call;
  call.Require(call.Find(module)->device == ThisThread().device,
               "the module must be the current device's");
  const StatusOr<wave::Loaded> kernel = Gpu().Load(module->build, name);
  if (!kernel.ok()) {
    return Call::Fail(absl::IsNotFound(kernel.status()) ? hipErrorNotFound
                                                        : hipErrorIllegalAddress);
  }
  *function = call.Adopt(ihipModuleSymbol_t{module->device, *kernel});
  return hipSuccess;
}

hipError_t hipFuncGetAttribute(int* value, hipFunction_attribute attribute,
                               hipFunction_t function) {
  const Call call;
  const wave::Loaded& kernel = call.Find(function)->kernel;
  if (attribute == HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) {
    *value = kernel.signature.most_threads;
  } else {
    call.Require(attribute == HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                 "the stand-in lacks the attribute");
    *value = static_cast<int>(kernel.static_lds_bytes);
  }
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned int blocks_x,
                                 unsigned int blocks_y, unsigned int blocks_z,
                                 unsigned int threads_x, unsigned int threads_y,
                                 unsigned int threads_z, unsigned int lds_bytes, hipStream_t stream,
                                 void** parameters, void** extra) {
  const Call call;
  const wave::Loaded kernel = call.Find(function)->kernel;
  call.Require(function->device == ThisThread().device, "the kernel must be the current device's");
  call.Require(extra == nullptr, "the stand-in takes only an array of parameters");
  call.Require(uint64_t{threads_x} * threads_y * threads_z <=
                   static_cast<uint64_t>(kernel.signature.most_threads),
               "the block must be within the kernel's launch bounds");
  call.Require(kernel.static_lds_bytes + lds_bytes <= LdsBytes(), "the LDS must fit");

  static uint32_t launches = 0;
  const wave::Geometry geometry{
      {blocks_x, blocks_y, blocks_z}, {threads_x, threads_y, threads_z}, lds_bytes, launches++};
  for (int axis = 0; axis < 3; ++axis) {
    const uint64_t threads = uint64_t{geometry.blocks[axis]} * geometry.threads[axis];
    call.Require(threads > 0 && threads <= std::numeric_limits<uint32_t>::max(),
                 "the grid must have from 1 to 2^32 - 1 threads along each axis");
  }
  return call.Enqueue(stream, [=, packed = EmulatedGpu::Pack(kernel, parameters)] {
    return Gpu().Launch(kernel, geometry, packed);
  });
}
