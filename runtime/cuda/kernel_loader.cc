#include "runtime/cuda/kernel_loader.h"

#include "base/numbers.h"
#include "base/text.h"

namespace gemmtune::cuda {

StatusOr<SizedKernel*> KernelLoader::Load(const v1::Binary& binary, const v1::Launch& launch) {
  const RelaxedCapture relaxed(api_);
  const Gpu::Current current(gpu_);
  const std::lock_guard lock(mutex_);
  const std::tuple key(binary.hash(), launch.entry(), CountOf(launch.block()),
                       CountOf(launch.cluster()), launch.shared_bytes(), launch.carveout());
  if (!sized_kernels_.contains(key)) {
    GT_ASSIGN_OR_RETURN(SizedKernel kernel, Size(binary, launch));
    sized_kernels_.emplace(key, std::move(kernel));
  }
  return &sized_kernels_.at(key);
}

StatusOr<SizedKernel> KernelLoader::Size(const v1::Binary& binary, const v1::Launch& launch) {
  const bool has_carveout = launch.carveout() != v1::CARVEOUT_UNSPECIFIED;
  GT_ASSIGN_OR_RETURN(LoadedKernel kernel,
                      KernelOf(binary, launch.entry(), has_carveout ? SharedBytesOfSm() : 0));
  GT_ASSIGN_OR_RETURN(void* const handle, kernel.For(launch));
  if (!has_carveout) return SizedKernel{.handle = handle};

  Footprint block{.dynamic_bytes = launch.shared_bytes(),
                  .fixed_bytes = SharedBytesOfSm() - kernel.most_shared_bytes};
  const auto threads = static_cast<int>(CountOf(launch.block()));
  GT_ASSIGN_OR_RETURN(void* const function, FunctionOf(kernel));
  GT_RETURN_IF_ERROR(api_.Check(
      api_.OccupancyMaxActiveBlocks(&block.resident_blocks, function, threads, /*shared_bytes=*/0),
      "cuOccupancyMaxActiveBlocksPerMultiprocessor"));
  const int64_t carveout_bytes = CarveoutBytes(launch.carveout(), block, SharedBytesOfSm());
  GT_ASSIGN_OR_RETURN(kernel, KernelOf(binary, launch.entry(), carveout_bytes));

  const auto capacity = [&](int blocks_per_sm, int64_t dynamic_bytes) -> StatusOr<int64_t> {
    if (CountOf(launch.cluster()) > 1) return CapacityInClusters(kernel, launch, dynamic_bytes);
    return int64_t{blocks_per_sm} * device_.multiprocessors();
  };
  GT_ASSIGN_OR_RETURN(FairShare share, FairShare::Of(block, carveout_bytes, capacity));
  return SizedKernel{kernel.handle, std::move(share)};
}

// A kernel from a library, unlike one from a module, can be launched in any context.
StatusOr<LoadedKernel> KernelLoader::KernelOf(const v1::Binary& binary, const std::string& entry,
                                              int64_t carveout_bytes) {
  const Copy copy(binary.hash(), carveout_bytes);
  if (const auto known = kernels_.find({copy, entry}); known != kernels_.end()) {
    return known->second;
  }
  void*& library = libraries_[copy];
  if (library == nullptr) {
    GT_RETURN_IF_ERROR(api_.Check(api_.LibraryLoadData(&library, binary.code().c_str(), nullptr,
                                                       nullptr, 0, nullptr, nullptr, 0),
                                  "cuLibraryLoadData"));
  }
  LoadedKernel kernel;
  GT_RETURN_IF_ERROR(api_.Check(api_.LibraryGetKernel(&kernel.handle, library, entry.c_str()),
                                "finding the kernel " + Quoted(entry)));
  // Asking for the function loads the code now, and not in the first launch.
  GT_RETURN_IF_ERROR(FunctionOf(kernel).status());

  int static_bytes = 0;
  const int ordinal = gpu_.ordinal();
  api_.KernelGetAttribute(&static_bytes, kStaticSharedBytes, kernel.handle, ordinal);
  api_.KernelGetAttribute(&kernel.most_threads, kMostThreadsPerBlock, kernel.handle, ordinal);
  kernel.most_shared_bytes = static_cast<int>(device_.shared_bytes()) - static_bytes;
  GT_RETURN_IF_ERROR(SetAttribute(kernel, kMostDynamicSharedBytes, kernel.most_shared_bytes));
  if (carveout_bytes > 0) {
    GT_RETURN_IF_ERROR(SetAttribute(kernel, kPreferredCarveoutPercent,
                                    CarveoutPercent(carveout_bytes, SharedBytesOfSm())));
  }
  return kernels_[{copy, entry}] = kernel;
}

StatusOr<void*> KernelLoader::FunctionOf(const LoadedKernel& kernel) const {
  void* function = nullptr;
  GT_RETURN_IF_ERROR(
      api_.Check(api_.KernelGetFunction(&function, kernel.handle), "cuKernelGetFunction"));
  return function;
}

Status KernelLoader::SetAttribute(const LoadedKernel& kernel, FunctionAttribute attribute,
                                  int value) const {
  return api_.Check(api_.KernelSetAttribute(attribute, value, kernel.handle, gpu_.ordinal()),
                    "cuKernelSetAttribute");
}

StatusOr<int64_t> KernelLoader::CapacityInClusters(const LoadedKernel& kernel,
                                                   const v1::Launch& launch,
                                                   int64_t dynamic_bytes) const {
  const auto blocks = static_cast<uint32_t>(CountOf(launch.cluster()));
  LaunchAttribute cluster{kClusterDimension, {blocks, 1, 1}};
  const LaunchConfig config{.grid = {blocks, 1, 1},
                            .block = {static_cast<uint32_t>(CountOf(launch.block())), 1, 1},
                            .shared_bytes = static_cast<uint32_t>(dynamic_bytes),
                            .stream = nullptr,
                            .attributes = &cluster,
                            .attribute_count = 1};
  GT_ASSIGN_OR_RETURN(void* const function, FunctionOf(kernel));
  int clusters = 0;
  GT_RETURN_IF_ERROR(api_.Check(api_.OccupancyMaxActiveClusters(&clusters, function, &config),
                                "cuOccupancyMaxActiveClusters"));
  return int64_t{clusters} * blocks;
}

// An SM has what one block may have, and the 1 KiB that the system reserves for each block.
int64_t KernelLoader::SharedBytesOfSm() const { return device_.shared_bytes() + kKiB; }

}  // namespace gemmtune::cuda
