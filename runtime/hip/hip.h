// AMD GPUs as devices.
#pragma once

#include <memory>

#include "runtime/device_context.h"
#include "runtime/driver.h"

namespace gemmtune {

namespace hip {
struct Properties;
}

StatusOr<int> CountHipDevices();
// `ordinal` is below that count.
StatusOr<v1::Device> DescribeHipDevice(int ordinal);

// The fields that follow from the hardware.
v1::Device DescribeHipHardware(const hip::Properties& properties);

std::unique_ptr<Driver> MakeHipDriver(int ordinal, v1::Device device);

// It makes the device the calling thread's.
StatusOr<std::unique_ptr<DeviceContext>> MakeHipContext(Driver& driver, int ordinal);

}  // namespace gemmtune
