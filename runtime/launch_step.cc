#include "runtime/launch_step.h"

#include <algorithm>
#include <cstring>
#include <limits>

namespace gemmtune {
namespace {

constexpr size_t kMostArgumentBytes = 4096;  // CUDA's limit.
constexpr int kMostArguments = 128;

Status CopyDimensions(std::string_view what, const google::protobuf::RepeatedField<int32_t>& given,
                      std::array<uint32_t, 3>& dimensions) {
  if (given.empty()) return OkStatus();
  if (given.size() > 3 || *std::min_element(given.begin(), given.end()) < 1) {
    return BadInput("a launch's {} is {}", what, fmt::join(given, "x"));
  }
  dimensions = {1, 1, 1};
  std::copy(given.begin(), given.end(), dimensions.begin());
  return OkStatus();
}

template <typename Value>
void Put(std::byte* place, Value value) {
  std::memcpy(place, static_cast<const void*>(&value), sizeof(value));
}

}  // namespace

StatusOr<LaunchStep::TensorRecipe> LaunchStep::TensorRecipe::From(const v1::TensorMap& map) {
  const int dimensions = map.extents_size();
  if (dimensions < 1 || dimensions > TensorLayout::kMostDimensions ||
      map.box_size() != dimensions || map.strides_size() != dimensions - 1) {
    return BadInput("a tensor map has {} extents, {} strides and a box of {}", dimensions,
                    map.strides_size(), map.box_size());
  }
  TensorRecipe recipe;
  recipe.layout = {.element_bytes = map.element_bytes(),
                   .dimensions = dimensions,
                   .swizzle_bytes = map.swizzle_bytes()};
  GT_ASSIGN_OR_RETURN(recipe.base, Address::From(map.base()));
  for (int i = 0; i < dimensions; ++i) {
    recipe.layout.box[i] = map.box(i);
    GT_ASSIGN_OR_RETURN(recipe.extents[i], Formula::From(map.extents(i)));
  }
  for (int i = 0; i < map.strides_size(); ++i) {
    GT_ASSIGN_OR_RETURN(recipe.strides[i], Formula::From(map.strides(i)));
  }
  GT_ASSIGN_OR_RETURN(recipe.cut_lines, Formula::From(map.cut_lines()));
  return recipe;
}

TensorLayout LaunchStep::TensorRecipe::For(const Call& call) const {
  TensorLayout result = layout;
  result.base = base.For(call);
  for (int i = 0; i < layout.dimensions; ++i) {
    result.extents[i] = extents[i].For(call);
    result.strides[i] = strides[i].For(call);
  }
  result.box[1] -= cut_lines.For(call);
  return result;
}

StatusOr<std::unique_ptr<LoadedStep>> LaunchStep::Load(Driver& driver, const v1::Launch& launch,
                                                       const v1::Binary& binary) {
  auto step = std::make_unique<LaunchStep>(driver);
  GT_RETURN_IF_ERROR(step->SetGeometry(launch));
  for (const v1::Argument& argument : launch.arguments()) {
    GT_RETURN_IF_ERROR(step->AddArgument(argument));
  }
  if (launch.arguments_size() > kMostArguments || step->arguments_.size() > kMostArgumentBytes) {
    return BadInput("a launch has more than {} arguments or {} bytes of them", kMostArguments,
                    kMostArgumentBytes);
  }
  if (launch.packed()) step->parameter_offsets_ = {0};
  GT_ASSIGN_OR_RETURN(step->launch_.kernel, driver.Load(binary, launch));
  return step;
}

Status LaunchStep::SetGeometry(const v1::Launch& launch) {
  if (launch.grid_size() > 3) return BadInput("a grid has {} dimensions", launch.grid_size());
  for (const v1::Integer& blocks : launch.grid()) {
    GT_ASSIGN_OR_RETURN(grid_.emplace_back(), Formula::From(blocks));
  }
  if (launch.shared_bytes() < 0 || launch.shared_bytes() > std::numeric_limits<int32_t>::max()) {
    return BadInput("a launch has {} bytes of shared memory", launch.shared_bytes());
  }
  launch_.shared_bytes = launch.shared_bytes();
  launch_.dependent = launch.dependent();
  GT_RETURN_IF_ERROR(CopyDimensions("cluster", launch.cluster(), launch_.cluster));
  return CopyDimensions("block", launch.block(), launch_.block);
}

Status LaunchStep::AddArgument(const v1::Argument& argument) {
  switch (argument.kind_case()) {
    case v1::Argument::kPointer: {
      GT_ASSIGN_OR_RETURN(const Address address, Address::From(argument.pointer()));
      pointers_.push_back({Reserve(sizeof(void*), alignof(void*)), address});
      return OkStatus();
    }
    case v1::Argument::kInteger: {
      GT_ASSIGN_OR_RETURN(const Formula formula, Formula::From(argument.integer()));
      const size_t offset = Reserve(sizeof(int64_t), alignof(int64_t));
      if (formula.is_constant()) {
        Put(&arguments_[offset], formula.For({}));
      } else {
        integers_.push_back({offset, formula});
      }
      return OkStatus();
    }
    case v1::Argument::kTensorMap: {
      GT_ASSIGN_OR_RETURN(const TensorRecipe recipe, TensorRecipe::From(argument.tensor_map()));
      tensors_.push_back({Reserve(kTensorMapBytes, kTensorMapAlignment), recipe});
      return OkStatus();
    }
    default:
      return BadInput("an argument is of no known kind");
  }
}

size_t LaunchStep::Reserve(size_t bytes, size_t alignment) {
  const size_t offset = RoundUp(arguments_.size(), alignment);
  arguments_.resize(offset + bytes);
  parameter_offsets_.push_back(offset);
  return offset;
}

Status LaunchStep::Run(const Call& call) const {
  KernelLaunch launch = launch_;
  for (size_t i = 0; i < grid_.size(); ++i) {
    const int64_t blocks = grid_[i].For(call);
    if (blocks < 1 || blocks > std::numeric_limits<int32_t>::max()) {
      return Unmet("the call needs a grid of {} blocks", blocks);
    }
    launch.grid[i] = blocks;
  }

  alignas(kTensorMapAlignment) std::array<std::byte, kMostArgumentBytes> arguments;
  std::ranges::copy(arguments_, arguments.begin());
  for (const auto& field : integers_) Put(&arguments[field.offset], field.value.For(call));
  for (const auto& field : pointers_) Put(&arguments[field.offset], field.value.For(call));
  for (const auto& field : tensors_) {
    GT_RETURN_IF_ERROR(driver_.EncodeTensorMap(field.value.For(call), &arguments[field.offset]));
  }

  std::array<void*, kMostArguments> parameters;
  std::ranges::transform(parameter_offsets_, parameters.begin(),
                         [&](size_t offset) { return &arguments[offset]; });
  launch.parameters = parameters.data();
  return driver_.Launch(launch, call.stream);
}

}  // namespace gemmtune
