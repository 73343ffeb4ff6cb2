#include "kernels_src/framework/arguments.h"

namespace gemmtune::arg {

Field::Field(const v1::Integer& integer) {
  v1::Argument argument;
  *argument.mutable_integer() = integer;
  Encode(argument);
}

Field::Field(const v1::Pointer& pointer) {
  v1::Argument argument;
  *argument.mutable_pointer() = pointer;
  Encode(argument);
}

Field::Field(const std::optional<v1::TensorMap>& map) {
  v1::Argument argument;
  if (map.has_value()) *argument.mutable_tensor_map() = *map;
  Encode(argument);
}

void Field::Encode(const v1::Argument& argument) {
  size_ = static_cast<int>(argument.SerializeAsString().copy(bytes_.data(), bytes_.size()));
}

void Field::AppendTo(v1::Launch& launch) const {
  if (size_ > 0) launch.add_arguments()->ParseFromArray(bytes_.data(), size_);
}

}  // namespace gemmtune::arg
