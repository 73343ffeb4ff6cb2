// Adds a launch's arguments by their order, for a test's kernel that has no params.cuh.
#pragma once

#include "kernels_src/framework/plan_builder.h"

namespace gemmtune {

inline void AddArgument(v1::Launch& launch, const v1::Pointer& pointer) {
  *launch.add_arguments()->mutable_pointer() = pointer;
}

inline void AddArgument(v1::Launch& launch, const v1::Integer& integer) {
  *launch.add_arguments()->mutable_integer() = integer;
}

inline void AddArgument(v1::Launch& launch, const v1::TensorMap& map) {
  *launch.add_arguments()->mutable_tensor_map() = map;
}

inline void AddArgument(v1::Launch& launch, int64_t constant) {
  AddArgument(launch, Constant(constant));
}

inline void AddArgument(v1::Launch& launch, const View& view) {
  AddArgument(launch, view.data);
  AddArgument(launch, view.pitch);
  AddArgument(launch, view.batch_stride);
}

template <typename... Arguments>
void AddArguments(v1::Launch& launch, const Arguments&... arguments) {
  (AddArgument(launch, arguments), ...);
}

}  // namespace gemmtune
