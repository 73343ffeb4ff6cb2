// For many tokens, where the tensor cores set the pace. Two consumers hold large tiles in the
// registers that the producer gives up.
#include "kernels_src/hopper/device/product.cuh"
#include "kernels_src/hopper/device/staged_epilogue.cuh"

constexpr int kProducerRegisters = TMA ? 40 : 56;
constexpr int kConsumerRegisters = TMA ? 232 : 224;
static_assert(kConsumers == 2 && kProducerThreads == kWarpgroupThreads);

extern "C" __global__ void __launch_bounds__(kThreads, 1)
    hopper_many_rows(const __grid_constant__ Params params) {
  PrefetchMaps(params);
  Work work(params);
  if (IsProducer()) {
    ShrinkRegisters<kProducerRegisters>();
    Produce(work);
  } else {
    GrowRegisters<kConsumerRegisters>();
    Consume<StagedEpilogue>(work);
  }
}
