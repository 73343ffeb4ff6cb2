#include <gtest/gtest.h>

#include "kernels_src/device/arguments.cuh"
#include "tests/support/arguments.h"

namespace gemmtune {
namespace {

struct Nested {
  arg::Int extents[2];
};

struct Example {
  arg::TensorMap absent;
  arg::TensorMap present;
  arg::Operand a;
  arg::Ptr<float> room;
  Nested nested;
};

static_assert(!std::is_default_constructible_v<arg::Int>);
static_assert(!std::is_constructible_v<arg::Int, v1::Pointer>);
static_assert(!std::is_constructible_v<arg::Int, v1::Slot>);
static_assert(!std::is_constructible_v<arg::Ptr<float>, v1::Integer>);

TEST(Params, BecomeArgumentsInTheOrderOfTheirDeclaration) {
  // Negative numbers have the longest encoding.
  v1::TensorMap map;
  for (int i = 0; i < 5; ++i) {
    *map.add_extents() = *map.add_strides() = FromRows(-1, -1, -1, -1);
    map.add_box(-1);
  }
  v1::Launch launch;
  AddParams(launch, Example{.absent = std::optional<v1::TensorMap>(),
                            .present = map,
                            .a = v1::SLOT_A,
                            .room = v1::Pointer(),
                            .nested = {.extents = {0, FromRows(8)}}});
  v1::Launch want;
  AddArguments(want, map, View::Of(v1::SLOT_A), v1::Pointer(), 0, FromRows(8));
  EXPECT_EQ(launch.DebugString(), want.DebugString());
}

struct Small {
  arg::Narrow<u8> byte;
  bool flag;
  arg::Narrow<u16> half;
  arg::Narrow<i32> words[3];
};

TEST(Params, PackNarrowConstantsIntoWholeArguments) {
  v1::Launch launch;
  AddParams(launch,
            arg::Constants(Small{.byte = 200, .flag = true, .half = 0x1234, .words = {7, 5, -1}}));
  v1::Launch want;
  AddArguments(want, int64_t{0x7'1234'01C8}, static_cast<int64_t>(0xFFFFFFFF'00000005));
  EXPECT_EQ(launch.DebugString(), want.DebugString());
}

}  // namespace
}  // namespace gemmtune
