// Packs quantized weights for the C API.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "gemmtune/gemmtune.h"

namespace gemmtune {

StatusOr<int64_t> PackedSize(const gemmtune_problem& problem);

Status PackInto(const gemmtune_problem& problem, const gemmtune_checkpoint_weight& weight,
                void* packed, int64_t bytes);

}  // namespace gemmtune
