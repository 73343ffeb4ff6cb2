// The host's side of device/arguments.cuh. No field has a default, so one that an initializer
// leaves out, misnames or gives the wrong kind of value is a compile error.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <optional>
#include <tuple>
#include <type_traits>

#include "kernels_src/framework/plan_builder.h"

namespace gemmtune {
namespace arg {

// It holds one v1::Argument in encoded form, which makes a struct of fields trivially copyable.
class Field {
 public:
  void AppendTo(v1::Launch& launch) const;

 protected:
  explicit Field(const v1::Integer& integer);
  explicit Field(const v1::Pointer& pointer);
  explicit Field(const std::optional<v1::TensorMap>& map);

 private:
  void Encode(const v1::Argument& argument);

  int size_ = 0;
  std::array<char, 1020> bytes_{};  // The largest tensor map takes about half.
};

// NOLINTBEGIN(google-explicit-constructor): an initializer gives the bare values.
struct Int : Field {
  Int(const v1::Integer& integer) : Field(integer) {}
  Int(std::integral auto constant) : Field(Constant(constant)) {}
};

// A struct of numbers that are the same in every call. They may be narrower than an argument.
template <typename Struct>
struct Constants {
  static_assert(std::has_unique_object_representations_v<Struct>, "it must have no padding");
  static constexpr size_t kWords = sizeof(Struct) / sizeof(int64_t);

  Constants(const Struct& values)
      : words(std::apply([](auto... each) { return std::array{Int(each)...}; },
                         std::bit_cast<std::array<int64_t, kWords>>(values))) {}

  std::array<Int, kWords> words;
};

// A member of such a struct. The family's limits must keep its value within range.
template <typename Stored>
struct Narrow {
  Narrow(std::integral auto constant) : value(static_cast<Stored>(constant)) {}

  Stored value;
};

template <typename Element>
struct Ptr : Field {
  Ptr(const v1::Pointer& pointer) : Field(pointer) {}
  Ptr(v1::Slot slot) : Field(PointerTo(slot)) {}
};

// An empty map is left out of the launch. That is for a field which some binaries lack, and which
// is declared under `#if defined(GEMMTUNE_HOST) || MACRO`.
struct TensorMap : Field {
  TensorMap(const v1::TensorMap& map) : Field(map) {}
  TensorMap(const std::optional<v1::TensorMap>& map) : Field(map) {}
};

struct Matrix {
  Matrix(const View& view) : data(view.data), pitch(view.pitch) {}
  Matrix(v1::Slot slot) : Matrix(View::Of(slot)) {}

  Ptr<void> data;
  Int pitch;
};

struct Operand : Matrix {
  Operand(const View& view) : Matrix(view), batch_stride(view.batch_stride) {}
  Operand(v1::Slot slot) : Operand(View::Of(slot)) {}

  Int batch_stride;
};
// NOLINTEND(google-explicit-constructor)

}  // namespace arg

// Appends the fields of `params`, which may be nested in structs and arrays.
template <typename Params>
void AddParams(v1::Launch& launch, const Params& params) {
  static_assert(sizeof(Params) % sizeof(arg::Field) == 0, "each field must have a type of arg");
  using Fields = std::array<arg::Field, sizeof(Params) / sizeof(arg::Field)>;
  for (const arg::Field& field : std::bit_cast<Fields>(params)) field.AppendTo(launch);
}

}  // namespace gemmtune
