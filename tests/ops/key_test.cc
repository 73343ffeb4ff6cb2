// Keys are stored, so these forms may never change.
#include "ops/key.h"

#include <google/protobuf/reflection.h>

#include <functional>
#include <map>
#include <set>

#include "ops/names.h"
#include "tests/support/matchers.h"
#include "tests/support/problems.h"

namespace gemmtune {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Each problem has the part of its key that the first release with its operation wrote.
const std::map<std::string, std::string> kGoldenKeys = {
    {"shape=16x128x64", "08011204008001401801200128017206081010101810"},
    {"shape=16x128x64 dtype=f16 out_dtype=f32 layout=tn batch=3 bias=1 constant_weights=1 "
     "align=4,8,16",
     "08011204008001401802200328033003380172060804100818107801"},
    {"op=fp8_rowwise shape=16x128x64 bias=1 precise=1",
     "080212040080014018042001380140017206081010101810"},
    {"op=fp8_grouped_dynamic shape=16x128x64 groups=5 no_zero_output=1",
     "080312040080014018042001480550017206081010101810"},
    {"op=fp8_grouped_stacked shape=16x128x64 groups=5 constant_weights=1",
     "080412040080014018042001480572060810101018107801"},
    {"op=mx_gemm shape=16x128x64 dtype=mxfp6_e3m2 weight_only=1 out_dtype=bf16",
     "08051204008001401807200158017206081010101810"},
    {"op=grouped_dynamic shape=16x128x64 groups=5 no_zero_output=1",
     "080812040080014018012001480550017206081010101810"},
    {"op=grouped_stacked shape=16x128x64 groups=5 dtype=f16",
     "08091204008001401802200248057206081010101810"},
    {"shape=16x128x64 weights=int4_zero group_size=32 scale_dtype=f16 act_order=1 norm=1 "
     "activation=gelu residual=1",
     "08011204008001401801200128017206081010101810800106880120900102a00101a80101b00101b80103c0010"
     "1"},
    {"op=linears shape=16x128x64 widths=64,32,32 weights=fp8_block quantize=1",
     "080a120400800140180120017206081010101810800103980101a80101ca0103402020"},
    {"op=gated shape=16x128x130 weights=int4",
     "080b1205008001820118012001720608041010181080010588018001900101a80101b80102"},
    {"op=experts shape=16x128x64 groups=5 top_k=2",
     "080c12040080014018012001480560027206081010101810b80102"},
    {"op=index_shuffle shape=16x128 top_k=4", "08061203008001180120096004720408101810"},
    {"op=sum shape=16x128x64 dims=0,2 dtype=bf16", "0807120400800140180120016a020002720408101810"},
};

v1::Device H100() {
  v1::Device device;
  device.set_arch("sm_90");
  device.set_name("NVIDIA H100");
  device.set_multiprocessors(132);
  return device;
}

v1::Scope WithoutTma() {
  v1::Scope scope;
  scope.add_restrictions()->set_name("tma");
  scope.mutable_restrictions(0)->add_values(0);
  return scope;
}

// The full names of the fields that hold numbers or text, those of inner messages included.
void CollectLeaves(const Descriptor& message, std::set<std::string>& leaves) {
  for (int i = 0; i < message.field_count(); ++i) {
    const FieldDescriptor& field = *message.field(i);
    if (field.message_type() != nullptr) {
      CollectLeaves(*field.message_type(), leaves);
    } else {
      leaves.insert(field.full_name());
    }
  }
}

template <typename Number>
void VaryLast(Message& message, const FieldDescriptor& field, const std::function<void()>& visit) {
  const auto values = message.GetReflection()->GetMutableRepeatedFieldRef<Number>(&message, &field);
  if (values.empty()) return;
  const Number own = values.Get(values.size() - 1);
  for (const Number other : {2 * own + 32, own - 1}) {
    values.Set(values.size() - 1, other);
    visit();
  }
}

// Gives a field a few other values in turn, and calls `visit` with each.
void VaryLeaf(Message& message, const FieldDescriptor& field, const std::function<void()>& visit) {
  const google::protobuf::Reflection& fields = *message.GetReflection();
  const FieldDescriptor::CppType type = field.cpp_type();
  if (field.is_repeated()) {
    return type == FieldDescriptor::CPPTYPE_INT64 ? VaryLast<int64_t>(message, field, visit)
                                                  : VaryLast<int32_t>(message, field, visit);
  }
  if (type == FieldDescriptor::CPPTYPE_ENUM) {
    for (int i = 0; i < field.enum_type()->value_count(); ++i) {
      fields.SetEnum(&message, &field, field.enum_type()->value(i));
      visit();
    }
    return;
  }
  if (type == FieldDescriptor::CPPTYPE_BOOL) {
    fields.SetBool(&message, &field, !fields.GetBool(message, &field));
  } else if (type == FieldDescriptor::CPPTYPE_INT64) {
    fields.SetInt64(&message, &field, fields.GetInt64(message, &field) + 2);
  } else if (type == FieldDescriptor::CPPTYPE_INT32) {
    fields.SetInt32(&message, &field, fields.GetInt32(message, &field) / 2);
  } else {
    fields.SetString(&message, &field, "abcdef0123456789");
  }
  visit();
}

// Calls `visit` with a leaf's name while that leaf alone has another value.
void VaryEach(Message& message, const std::function<void(const std::string&)>& visit) {
  const std::string original = message.SerializeAsString();
  const google::protobuf::Reflection& fields = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const FieldDescriptor& field = *message.GetDescriptor()->field(i);
    if (field.message_type() == nullptr) {
      VaryLeaf(message, field, [&] { visit(field.full_name()); });
    } else if (!field.is_repeated()) {
      VaryEach(*fields.MutableMessage(&message, &field), visit);
    } else if (fields.FieldSize(message, &field) > 0) {
      VaryEach(*fields.MutableRepeatedMessage(&message, &field, 0), visit);
    }
    ASSERT_TRUE(message.ParseFromString(original));
  }
}

// Every leaf of T must, in one of the `bases`, have another valid value that gives another key.
template <typename T>
void ExpectEveryFieldInTheKey(const std::vector<T>& bases,
                              const std::function<Key(const T&)>& key_of) {
  std::set<std::string> unseen;
  CollectLeaves(*T::descriptor(), unseen);
  for (const T& base : bases) {
    T varied = base;
    VaryEach(varied, [&](const std::string& leaf) {
      const StatusOr<T> normal = Normalize(varied);
      if (!normal.ok() || normal->SerializeAsString() == base.SerializeAsString()) return;
      EXPECT_NE(key_of(*normal), key_of(base)) << leaf << " in " << base.ShortDebugString();
      unseen.erase(leaf);
    });
  }
  // The widths cannot change alone, and there is one packing. The golden keys hold both.
  unseen.erase("gemmtune.v1.Problem.widths");
  unseen.erase("gemmtune.v1.Problem.packing");
  EXPECT_THAT(unseen, testing::IsEmpty());
}

TEST(Key, KeepsItsStoredFormForEachOperation) {
  std::set<int> operations;
  for (const auto& [text, golden] : kGoldenKeys) {
    const Key key = Key::Of(H100(), ProblemOf(text), WithoutTma());
    EXPECT_EQ(key.series, "sm_90/" + golden + "/0a080a03746d61120100") << text;
    EXPECT_EQ(key.device, "sm_90/132/NVIDIA H100");
    EXPECT_EQ(key.rows, 16);
    operations.insert(ProblemOf(text).op());
  }
  EXPECT_EQ(operations.size(), v1::Operation_descriptor()->value_count() - 1)
      << "an operation has no golden key";
}

TEST(Key, ChangesWithEveryFieldOfTheProblem) {
  std::vector<v1::Problem> bases = {ProblemOf("op=fp8_grouped_stacked shape=8x8x16 groups=2")};
  for (const auto& [text, golden] : kGoldenKeys) bases.push_back(ProblemOf(text));
  ExpectEveryFieldInTheKey<v1::Problem>(
      bases, [](const v1::Problem& problem) { return Key::Of(H100(), problem, {}); });
}

TEST(Key, ChangesWithEveryFieldOfTheScope) {
  v1::Scope own_kernel;
  own_kernel.set_kernel("mine");
  ExpectEveryFieldInTheKey<v1::Scope>({WithoutTma(), own_kernel}, [](const v1::Scope& scope) {
    return Key::Of(H100(), ProblemOf("shape=8x8x8"), scope);
  });
}

TEST(Key, ChangesWithTheArchitecture) {
  const v1::Problem problem = ProblemOf("shape=8x8x8");
  EXPECT_NE(SeriesKey("sm_90", problem, {}), SeriesKey("x86_64", problem, {}));
}

}  // namespace
}  // namespace gemmtune
