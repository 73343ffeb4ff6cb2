// One device, as a plan sees it.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/status.h"
#include "gemmtune/v1/device.pb.h"
#include "gemmtune/v1/plan.pb.h"
#include "runtime/call.h"
#include "runtime/loaded_step.h"

namespace gemmtune {

// The kinds of step and argument that this runtime understands. See Needs.feature_level.
constexpr int kFeatureLevel = 3;

// A loaded kernel. It stays loaded until the process ends, as a graph may refer to it.
using Kernel = void*;

struct KernelLaunch {
  Kernel kernel = nullptr;
  std::array<uint32_t, 3> grid{1, 1, 1};
  std::array<uint32_t, 3> cluster{0, 0, 0};  // Zeros for a launch without clusters.
  std::array<uint32_t, 3> block{1, 1, 1};
  uint32_t shared_bytes = 0;
  bool dependent = false;
  void** parameters = nullptr;  // The address of each of the kernel's parameters.
};

// Returns the threads of a block, or the blocks of a cluster or a grid, from its dimensions. It
// stops at the largest int, so that a malformed plan cannot overflow it.
int64_t CountOf(const auto& dimensions) {
  int64_t count = 1;
  for (const int64_t extent : dimensions) count = std::min<int64_t>(count * extent, INT32_MAX);
  return count;
}

// A v1::TensorMap with its numbers worked out.
struct TensorLayout {
  static constexpr int kMostDimensions = 5;

  void* base = nullptr;
  int element_bytes = 0;
  int dimensions = 0;
  int swizzle_bytes = 0;
  std::array<uint64_t, kMostDimensions> extents{};
  std::array<uint64_t, kMostDimensions> strides{};
  std::array<uint32_t, kMostDimensions> box{};
};

constexpr size_t kTensorMapBytes = 128;
constexpr size_t kTensorMapAlignment = 64;

// The vendor library's kernel for one problem, with any row count. It uses as much of a call's
// workspace as there is.
using LibraryKernel = LoadedStep;

// Every method may be called from any thread, and while a stream is being captured. A GPU's driver
// works in the calling thread's context if that is on its device, and else in the device's primary
// context. Launch, EncodeTensorMap, Memset and IsCapturing neither allocate nor wait.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual const v1::Device& device() const = 0;

  // Loading a binary again costs nothing. RESOURCE_EXHAUSTED if the launch asks for more than the
  // device has, and UNAVAILABLE if the process is short of something for now.
  virtual StatusOr<Kernel> Load(const v1::Binary& binary, const v1::Launch& launch) = 0;

  // FAILED_PRECONDITION if there is no library, or it has no such choice for the problem.
  virtual StatusOr<std::unique_ptr<LibraryKernel>> LoadLibrary(const v1::LibraryCall& call,
                                                               int64_t workspace_bytes) = 0;

  virtual Status Launch(const KernelLaunch& launch, Stream stream) = 0;
  virtual Status EncodeTensorMap(const TensorLayout& layout, std::byte* map) = 0;
  virtual Status Memset(void* target, uint8_t value, int64_t bytes, Stream stream) = 0;
  virtual bool IsCapturing(Stream stream) = 0;
};

}  // namespace gemmtune
