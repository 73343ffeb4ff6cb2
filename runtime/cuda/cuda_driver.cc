#include <algorithm>
#include <bit>

#include "runtime/cuda/api.h"
#include "runtime/cuda/cublaslt.h"
#include "runtime/cuda/cuda.h"
#include "runtime/cuda/kernel_loader.h"
#include "runtime/gpu/loaded_kernel.h"

namespace gemmtune {
namespace {

using cuda::Gpu;

class CudaDriver final : public Driver {
 public:
  CudaDriver(const cuda::Api& api, int ordinal, v1::Device device)
      : api_(api), gpu_(api, ordinal), device_(std::move(device)) {}

  const v1::Device& device() const override { return device_; }

  StatusOr<Kernel> Load(const v1::Binary& binary, const v1::Launch& launch) override {
    return loader_.Load(binary, launch);
  }

  StatusOr<std::unique_ptr<LibraryKernel>> LoadLibrary(const v1::LibraryCall& call,
                                                       int64_t workspace_bytes) override {
    return library_.Load(call, workspace_bytes);
  }

  Status Launch(const KernelLaunch& launch, Stream stream) override {
    const auto& kernel = *static_cast<const cuda::SizedKernel*>(launch.kernel);
    const auto padded = static_cast<uint32_t>(kernel.share.PaddedBytesFor(CountOf(launch.grid)));
    std::array<cuda::LaunchAttribute, 2> attributes{};
    cuda::LaunchConfig config{.grid = launch.grid,
                              .block = launch.block,
                              .shared_bytes = std::max(launch.shared_bytes, padded),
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
  const cuda::Api& api_;
  Gpu gpu_;
  v1::Device device_;
  cuda::CublasLt library_{gpu_};
  cuda::KernelLoader loader_{gpu_, device_};
};

}  // namespace

std::unique_ptr<Driver> MakeCudaDriver(int ordinal, v1::Device device) {
  return std::make_unique<CudaDriver>(**cuda::Api::Get(), ordinal, std::move(device));
}

}  // namespace gemmtune
