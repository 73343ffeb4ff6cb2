// NVIDIA GPUs as devices.
#pragma once

#include <memory>

#include "runtime/device_context.h"
#include "runtime/driver.h"

namespace gemmtune {

StatusOr<int> CountCudaDevices();
// `ordinal` is below that count.
StatusOr<v1::Device> DescribeCudaDevice(int ordinal);

std::unique_ptr<Driver> MakeCudaDriver(int ordinal, v1::Device device);

// It makes the device's primary context the calling thread's.
StatusOr<std::unique_ptr<DeviceContext>> MakeCudaContext(Driver& driver, int ordinal);

}  // namespace gemmtune
