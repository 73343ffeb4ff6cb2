#include "server/measure/checking_kernels.h"

#include <algorithm>
#include <tuple>

#include "base/numbers.h"

namespace gemmtune {
namespace {

constexpr int64_t kElementsForABlock = 2048;
constexpr int64_t kMostBlocksForAMultiprocessor = 16;

// A warp takes at least a row at a time, however short.
int64_t BlocksFor(const reference::Tensor& tensor) {
  constexpr int64_t kShortestRun = 256;
  return CeilDiv(tensor.batches * tensor.rows * std::max<int64_t>(tensor.cols, kShortestRun),
                 kElementsForABlock);
}

}  // namespace

StatusOr<CheckingKernels> CheckingKernels::Load(DeviceContext& context,
                                                const std::vector<v1::Binary>& binaries) {
  CheckingKernels kernels(context);
  v1::Launch launch;
  launch.set_packed(true);
  // The numbers are places among the CheckingSources.
  for (const auto& [binary, entry, kernel] : {std::tuple(0, "fill", &kernels.fill_),
                                              {0, "repeat", &kernels.repeat_},
                                              {0, "digest", &kernels.digest_},
                                              {0, "compare", &kernels.compare_},
                                              {0, "invert", &kernels.invert_},
                                              {0, "increment", &kernels.increment_},
                                              {1, "multiply", &kernels.multiply_},
                                              {2, "layer", &kernels.layer_}}) {
    if (binary >= std::ssize(binaries)) break;
    launch.set_entry(entry);
    GT_ASSIGN_OR_RETURN(*kernel, context.driver().Load(binaries[binary], launch));
  }
  return kernels;
}

Status CheckingKernels::Run(reference::FillParameters parameters) const {
  return Launch(fill_, &parameters, BlocksFor(parameters.target));
}

Status CheckingKernels::Run(reference::RepeatParameters parameters) const {
  return Launch(repeat_, &parameters, BlocksFor(parameters.bytes));
}

Status CheckingKernels::Run(reference::DigestParameters parameters) const {
  return Launch(digest_, &parameters, CeilDiv(parameters.region.bytes / 16, kElementsForABlock));
}

Status CheckingKernels::Run(reference::CompareParameters parameters) const {
  return Launch(compare_, &parameters, BlocksFor(parameters.got));
}

Status CheckingKernels::Run(reference::InvertParameters parameters) const {
  return Launch(invert_, &parameters, 1, reference::kGpuInvertThreads);
}

Status CheckingKernels::Run(reference::IncrementParameters parameters) const {
  return Launch(increment_, &parameters, CeilDiv(parameters.count, reference::kGpuThreads));
}

Status CheckingKernels::Run(reference::MultiplyParameters parameters) const {
  constexpr int kTile = reference::MultiplyParameters::kTile;
  const int64_t spans = parameters.spans == nullptr
                            ? parameters.b.batches * CeilDiv(parameters.m, kTile)
                            : parameters.span_count;
  return Launch(multiply_, &parameters, spans * CeilDiv(parameters.n, kTile));
}

Status CheckingKernels::Run(reference::LayerParameters parameters) const {
  return Launch(layer_, &parameters, BlocksFor(parameters.out));
}

Status CheckingKernels::Launch(Kernel kernel, void* parameters, int64_t blocks, int threads) const {
  Driver& driver = context_->driver();
  const int64_t most = driver.device().multiprocessors() * kMostBlocksForAMultiprocessor;
  return driver.Launch({.kernel = kernel,
                        .grid = {static_cast<uint32_t>(std::clamp<int64_t>(blocks, 1, most)), 1, 1},
                        .block = {static_cast<uint32_t>(threads), 1, 1},
                        .parameters = &parameters},
                       context_->stream());
}

}  // namespace gemmtune
