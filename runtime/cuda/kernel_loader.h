#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "gemmtune/v1/device.pb.h"
#include "gemmtune/v1/plan.pb.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/occupancy.h"
#include "runtime/gpu/loaded_kernel.h"

namespace gemmtune::cuda {

// A kernel that is ready for blocks and clusters of one size.
struct SizedKernel {
  void* handle = nullptr;
  FairShare share;
};

// Loads one GPU's kernels, for any thread. It never unloads one.
class KernelLoader {
 public:
  KernelLoader(Gpu& gpu, const v1::Device& device) : api_(gpu.api()), gpu_(gpu), device_(device) {}

  // The result lives as long as the loader.
  StatusOr<SizedKernel*> Load(const v1::Binary& binary, const v1::Launch& launch);

 private:
  // A binary's hash, and its kernels' carve-out in bytes, or zero for none. CUDA keeps a carve-out
  // with the kernel, so a binary is loaded once for each.
  using Copy = std::pair<std::string, int64_t>;

  StatusOr<SizedKernel> Size(const v1::Binary& binary, const v1::Launch& launch);
  StatusOr<LoadedKernel> KernelOf(const v1::Binary& binary, const std::string& entry,
                                  int64_t carveout_bytes);
  StatusOr<void*> FunctionOf(const LoadedKernel& kernel) const;
  Status SetAttribute(const LoadedKernel& kernel, FunctionAttribute attribute, int value) const;

  // Returns how many of the launch's CTAs the GPU holds at once in clusters.
  StatusOr<int64_t> CapacityInClusters(const LoadedKernel& kernel, const v1::Launch& launch,
                                       int64_t dynamic_bytes) const;
  int64_t SharedBytesOfSm() const;

  const Api& api_;
  Gpu& gpu_;
  const v1::Device& device_;
  std::mutex mutex_;
  std::map<Copy, void*> libraries_;
  std::map<std::pair<Copy, std::string /*entry*/>, LoadedKernel> kernels_;
  std::map<std::tuple<std::string /*hash*/, std::string /*entry*/, int64_t /*threads*/,
                      int64_t /*cluster*/, int64_t /*shared_bytes*/, v1::Carveout>,
           SizedKernel>
      sized_kernels_;
};

}  // namespace gemmtune::cuda
