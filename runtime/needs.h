// Whether a plan may be run.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "gemmtune/v1/device.pb.h"
#include "gemmtune/v1/plan.pb.h"

namespace gemmtune {

bool Holds(const v1::Rows& rows, int64_t count);

// Whether the plan takes its operands' strides for granted. A Spacing with a cap only limits one.
bool NeedsContiguous(const v1::Needs& needs);

// FAILED_PRECONDITION, naming the first need that the device and its software do not meet.
// `same_device` is left to the caller, who knows where the plan was tuned.
Status CheckNeeds(const v1::Needs& needs, const v1::Device& device);

// The same, and for the row count and alignment of a normalized problem too.
Status CheckNeeds(const v1::Needs& needs, const v1::Device& device, const v1::Problem& problem);

}  // namespace gemmtune
