#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include "runtime/driver.h"
#include "runtime/formula.h"
#include "runtime/loaded_step.h"

namespace gemmtune {

// A v1::Launch. Its arguments are laid out once, as a C struct's fields are; a call copies them and
// fills in those that depend on it.
class LaunchStep final : public LoadedStep {
 public:
  static StatusOr<std::unique_ptr<LoadedStep>> Load(Driver& driver, const v1::Launch& launch,
                                                    const v1::Binary& binary);

  explicit LaunchStep(Driver& driver) : driver_(driver) {}
  Status Run(const Call& call) const override;

 private:
  template <typename Value>
  struct Field {
    size_t offset = 0;
    Value value;
  };

  struct TensorRecipe {
    TensorLayout layout;
    Address base;
    std::array<Formula, TensorLayout::kMostDimensions> extents;
    std::array<Formula, TensorLayout::kMostDimensions> strides;
    Formula cut_lines;

    static StatusOr<TensorRecipe> From(const v1::TensorMap& map);
    TensorLayout For(const Call& call) const;
  };

  Status SetGeometry(const v1::Launch& launch);
  Status AddArgument(const v1::Argument& argument);
  size_t Reserve(size_t bytes, size_t alignment);

  Driver& driver_;
  KernelLaunch launch_;
  std::vector<Formula> grid_;
  std::vector<std::byte> arguments_;
  std::vector<size_t> parameter_offsets_;
  std::vector<Field<Formula>> integers_;
  std::vector<Field<Address>> pointers_;
  std::vector<Field<TensorRecipe>> tensors_;
};

}  // namespace gemmtune
