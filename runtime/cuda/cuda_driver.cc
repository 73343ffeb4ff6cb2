#include <bit>
#include <map>
#include <mutex>
#include <tuple>

#include "base/numbers.h"
#include "base/text.h"
#include "runtime/cuda/api.h"
#include "runtime/cuda/cublaslt.h"
#include "runtime/cuda/cuda.h"
#include "runtime/cuda/occupancy.h"
#include "runtime/gpu/loaded_kernel.h"

namespace gemmtune {
namespace {

using cuda::Gpu;

// The system takes this much shared memory for each CTA.
constexpr int64_t kReservedSharedBytes = kKiB;

// What a Kernel points to: a kernel for blocks and clusters of one size.
struct SizedKernel {
  void* handle = nullptr;
  cuda::FairShare share;
};

class CudaDriver final : public Driver {
 public:
  CudaDriver(const cuda::Api& api, int ordinal, v1::Device device)
      : api_(api), gpu_(api, ordinal), device_(std::move(device)) {}

  const v1::Device& device() const override { return device_; }

  StatusOr<Kernel> Load(const v1::Binary& binary, const v1::Launch& launch) override {
    const RelaxedCapture relaxed(api_);
    const Gpu::Current current(gpu_);
    const std::lock_guard lock(mutex_);
    LoadedKernel& kernel = kernels_[{binary.hash(), launch.entry()}];
    if (kernel.handle == nullptr) {
      GT_ASSIGN_OR_RETURN(kernel, LoadKernel(binary, launch.entry()));
    }
    GT_ASSIGN_OR_RETURN(void* const handle, kernel.For(launch));

    const std::tuple key(handle, CountOf(launch.block()), CountOf(launch.cluster()),
                         launch.shared_bytes(), launch.carveout());
    auto sized = sized_kernels_.find(key);
    if (sized == sized_kernels_.end()) {
      cuda::FairShare share(launch.shared_bytes());
      if (launch.carveout() != v1::CARVEOUT_UNSPECIFIED) {
        GT_ASSIGN_OR_RETURN(share, SetCarveout(kernel, launch));
      }
      sized = sized_kernels_.emplace(key, SizedKernel{handle, std::move(share)}).first;
    }
    return &sized->second;
  }

  StatusOr<std::unique_ptr<LibraryKernel>> LoadLibrary(const v1::LibraryCall& call,
                                                       int64_t workspace_bytes) override {
    return library_.Load(call, workspace_bytes);
  }

  Status Launch(const KernelLaunch& launch, Stream stream) override {
    const auto& kernel = *static_cast<const SizedKernel*>(launch.kernel);
    const int64_t shared_bytes = kernel.share.DynamicBytesFor(CountOf(launch.grid));
    std::array<cuda::LaunchAttribute, 2> attributes{};
    cuda::LaunchConfig config{.grid = launch.grid,
                              .block = launch.block,
                              .shared_bytes = static_cast<uint32_t>(shared_bytes),
                              .stream = stream,
                              .attributes = attributes.data(),
                              .attribute_count = 0};
    if (const auto [x, y, z] = launch.cluster; x != 0) {
      attributes[config.attribute_count++] = {cuda::kClusterDimension, {x, y, z}};
    }
    if (launch.dependent) {
      attributes[config.attribute_count++] = {cuda::kProgrammaticStreamSerialization, {1}};
    }
    const Gpu::Current current(gpu_);
    return api_.Check(api_.LaunchKernelEx(&config, kernel.handle, launch.parameters, nullptr),
                      "cuLaunchKernelEx");
  }

  Status EncodeTensorMap(const TensorLayout& layout, std::byte* map) override {
    constexpr std::array<uint32_t, TensorLayout::kMostDimensions> kSteps = {1, 1, 1, 1, 1};
    constexpr int kPromoteTo128Bytes = 2;  // With 256, a stream of weights is slower.
    // CUDA numbers the unsigned types of 1, 2 and 4 bytes from 0, and the swizzles of 32, 64 and
    // 128 bytes from 1.
    const int type = std::countr_zero(static_cast<unsigned>(layout.element_bytes));
    const int swizzle = std::bit_width(static_cast<unsigned>(layout.swizzle_bytes) / 32);
    const Gpu::Current current(gpu_);
    return api_.Check(
        api_.TensorMapEncodeTiled(map, type, layout.dimensions, layout.base, layout.extents.data(),
                                  layout.strides.data(), layout.box.data(), kSteps.data(),
                                  /*interleave=*/0, swizzle, kPromoteTo128Bytes, /*fill=*/0),
        "cuTensorMapEncodeTiled");
  }

  Status Memset(void* target, uint8_t value, int64_t bytes, Stream stream) override {
    if (bytes <= 0) return OkStatus();
    const Gpu::Current current(gpu_);
    return api_.Check(api_.MemsetD8Async(target, value, bytes, stream), "cuMemsetD8Async");
  }

  bool IsCapturing(Stream stream) override {
    const Gpu::Current current(gpu_);
    int status = 0;
    // Asking about the default stream fails while another is captured.
    return api_.StreamIsCapturing(stream, &status) != 0 || status != 0;
  }

 private:
  // A kernel from a library, unlike one from a module, can be launched in any context.
  StatusOr<LoadedKernel> LoadKernel(const v1::Binary& binary, const std::string& entry) {
    void*& library = libraries_[binary.hash()];
    if (library == nullptr) {
      GT_RETURN_IF_ERROR(api_.Check(api_.LibraryLoadData(&library, binary.code().c_str(), nullptr,
                                                         nullptr, 0, nullptr, nullptr, 0),
                                    "cuLibraryLoadData"));
    }
    LoadedKernel kernel;
    GT_RETURN_IF_ERROR(api_.Check(api_.LibraryGetKernel(&kernel.handle, library, entry.c_str()),
                                  "finding the kernel " + Quoted(entry)));
    void* function = nullptr;  // Asking for it loads the code now, and not in the first launch.
    GT_RETURN_IF_ERROR(
        api_.Check(api_.KernelGetFunction(&function, kernel.handle), "cuKernelGetFunction"));

    int static_bytes = 0;
    const int ordinal = gpu_.ordinal();
    api_.KernelGetAttribute(&static_bytes, cuda::kStaticSharedBytes, kernel.handle, ordinal);
    api_.KernelGetAttribute(&kernel.most_threads, cuda::kMostThreadsPerBlock, kernel.handle,
                            ordinal);
    kernel.most_shared_bytes = static_cast<int>(device_.shared_bytes()) - static_bytes;
    GT_RETURN_IF_ERROR(
        api_.Check(api_.KernelSetAttribute(cuda::kMostDynamicSharedBytes, kernel.most_shared_bytes,
                                           kernel.handle, ordinal),
                   "cuKernelSetAttribute"));
    return kernel;
  }

  // Gives the kernel the carve-out that `launch` asks for, and returns its fair share of that.
  StatusOr<cuda::FairShare> SetCarveout(const LoadedKernel& kernel, const v1::Launch& launch) {
    const int64_t most_bytes = device_.shared_bytes() + kReservedSharedBytes;
    cuda::Footprint block{.dynamic_bytes = launch.shared_bytes(),
                          .fixed_bytes = most_bytes - kernel.most_shared_bytes};
    void* function = nullptr;
    GT_RETURN_IF_ERROR(
        api_.Check(api_.KernelGetFunction(&function, kernel.handle), "cuKernelGetFunction"));
    const auto threads = static_cast<uint32_t>(CountOf(launch.block()));
    GT_RETURN_IF_ERROR(api_.Check(api_.OccupancyMaxActiveBlocks(&block.resident_blocks, function,
                                                                static_cast<int>(threads), 0),
                                  "cuOccupancyMaxActiveBlocksPerMultiprocessor"));
    const int64_t carveout_bytes = cuda::CarveoutBytes(launch.carveout(), block, most_bytes);

    // The attribute is the kernel's, so it is never lowered: another launch may need what it has.
    int percent = 0;
    api_.KernelGetAttribute(&percent, cuda::kPreferredCarveoutPercent, kernel.handle,
                            gpu_.ordinal());
    percent = std::max(percent, cuda::CarveoutPercent(carveout_bytes, most_bytes));
    GT_RETURN_IF_ERROR(api_.Check(api_.KernelSetAttribute(cuda::kPreferredCarveoutPercent, percent,
                                                          kernel.handle, gpu_.ordinal()),
                                  "cuKernelSetAttribute"));

    const auto cluster = static_cast<uint32_t>(CountOf(launch.cluster()));
    return cuda::FairShare::Of(
        block, carveout_bytes, [&](int blocks, int64_t dynamic_bytes) -> StatusOr<int64_t> {
          if (cluster == 1) return int64_t{blocks} * device_.multiprocessors();
          cuda::LaunchAttribute dimensions{cuda::kClusterDimension, {cluster, 1, 1}};
          const cuda::LaunchConfig config{.grid = {cluster, 1, 1},
                                          .block = {threads, 1, 1},
                                          .shared_bytes = static_cast<uint32_t>(dynamic_bytes),
                                          .stream = nullptr,
                                          .attributes = &dimensions,
                                          .attribute_count = 1};
          int clusters = 0;
          GT_RETURN_IF_ERROR(
              api_.Check(api_.OccupancyMaxActiveClusters(&clusters, function, &config),
                         "cuOccupancyMaxActiveClusters"));
          return int64_t{clusters} * cluster;
        });
  }

  const cuda::Api& api_;
  Gpu gpu_;
  v1::Device device_;
  cuda::CublasLt library_{gpu_};
  std::mutex mutex_;
  std::map<std::string, void*> libraries_;
  std::map<std::pair<std::string, std::string>, LoadedKernel> kernels_;
  std::map<std::tuple<void* /*handle*/, int64_t /*threads*/, int64_t /*cluster*/,
                      int64_t /*shared_bytes*/, v1::Carveout>,
           SizedKernel>
      sized_kernels_;
};

}  // namespace

std::unique_ptr<Driver> MakeCudaDriver(int ordinal, v1::Device device) {
  return std::make_unique<CudaDriver>(**cuda::Api::Get(), ordinal, std::move(device));
}

}  // namespace gemmtune
