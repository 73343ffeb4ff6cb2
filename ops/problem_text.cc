#include "ops/problem_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <google/protobuf/reflection.h>

#include <algorithm>

#include "base/text.h"
#include "ops/names.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

using google::protobuf::FieldDescriptor;

const google::protobuf::Reflection& Fields() { return *v1::Problem::GetReflection(); }

Status SetShape(v1::Problem& problem, std::string_view text) {
  problem.clear_shape();
  for (const std::string& part : Split(text, "xX")) {
    const std::string what =
        fmt::format("extent {} of the shape {}", problem.shape_size() + 1, Quoted(text));
    GT_ASSIGN_OR_RETURN(const int64_t extent, ParseWholeNumber(what, part));
    problem.add_shape(extent);
  }
  return OkStatus();
}

Status SetAlignment(v1::Problem& problem, std::string_view text) {
  GT_ASSIGN_OR_RETURN(const std::vector<int64_t> bytes, ParseWholeNumbers("align", text));
  const auto in_range = [](int64_t value) { return value >= 1 && value <= kFullAlignment; };
  if (bytes.size() != 3 || !std::ranges::all_of(bytes, in_range)) {
    return BadInput("align is {}, but must be three numbers from 1 to {}: A,B,OUT", Quoted(text),
                    kFullAlignment);
  }
  problem.mutable_align()->set_a(static_cast<int>(bytes[0]));
  problem.mutable_align()->set_b(static_cast<int>(bytes[1]));
  problem.mutable_align()->set_out(static_cast<int>(bytes[2]));
  return OkStatus();
}

// Some types are only those of scales and counts. `field` is not `op`.
bool SomeOperationTakes(const FieldDescriptor& field, int value) {
  for (int op = v1::Operation_MIN; op <= v1::Operation_MAX; ++op) {
    v1::Problem problem;
    problem.set_op(static_cast<v1::Operation>(op));
    const Operation* const operation = FindOperation(problem.op());
    if (operation == nullptr) continue;
    problem.mutable_shape()->Resize(static_cast<int>(operation->ExtentNames().size()), 32);
    if (std::ranges::count(operation->Fields(), "groups") > 0) problem.set_groups(1);
    // Some fields go only with quantized weights, and int4 takes all of those.
    for (const v1::WeightFormat weights : {problem.weights(), v1::WEIGHT_FORMAT_INT4}) {
      v1::Problem probe = problem;
      probe.set_weights(weights);
      v1::Problem::GetReflection()->SetEnumValue(&probe, &field, value);
      if (Normalize(probe).ok()) return true;
    }
  }
  return false;
}

Status SetEnum(v1::Problem& problem, const FieldDescriptor& field, std::string_view text) {
  if (text == "fp8_gemm_rowwise") text = "fp8_rowwise";  // tritonbench spells it so.
  if (field.name() == "op" && absl::AsciiStrToLower(std::string(text)) == "linear") text = "gemm";
  const StatusOr<int> number = ParseName(*field.enum_type(), field.name(), text);
  if (!number.ok()) return NotOneOf(field.name(), text, ChoicesOf(field));
  Fields().SetEnumValue(&problem, &field, *number);
  return OkStatus();
}

Status SetBool(v1::Problem& problem, const FieldDescriptor& field, std::string_view text) {
  bool value = false;
  if (!absl::SimpleAtob(std::string(text), &value)) {
    return BadInput("{} is {}, but must be 1 or 0", field.name(), Quoted(text));
  }
  Fields().SetBool(&problem, &field, value);
  return OkStatus();
}

Status SetList(v1::Problem& problem, const FieldDescriptor& field, std::string_view text) {
  GT_ASSIGN_OR_RETURN(const std::vector<int64_t> values, ParseWholeNumbers(field.name(), text));
  // In the message, it would pass for a field that was left out.
  if (values.empty()) return BadInput("{} is {}, which lists nothing", field.name(), Quoted(text));
  Fields().GetMutableRepeatedFieldRef<int64_t>(&problem, &field).CopyFrom(values);
  return OkStatus();
}

Status SetCount(v1::Problem& problem, const FieldDescriptor& field, std::string_view text) {
  GT_ASSIGN_OR_RETURN(const int64_t value, ParseWholeNumber(field.name(), text));
  // In the message, zero would pass for a field that was left out.
  if (value < 1) return BadInput("{} is {}, but must be at least 1", field.name(), value);
  Fields().SetInt64(&problem, &field, value);
  return OkStatus();
}

std::string TextOf(const v1::Problem& problem, const FieldDescriptor& field) {
  if (field.name() == "shape") return fmt::to_string(fmt::join(problem.shape(), "x"));
  if (field.name() == "align") {
    return fmt::format("{} {} {}", problem.align().a(), problem.align().b(), problem.align().out());
  }
  if (field.is_repeated()) {
    const auto values = Fields().GetRepeatedFieldRef<int64_t>(problem, &field);
    return fmt::to_string(fmt::join(std::vector<int64_t>(values.begin(), values.end()), " "));
  }
  if (field.type() == FieldDescriptor::TYPE_ENUM) {
    return NameOf(*field.enum_type(), Fields().GetEnumValue(problem, &field));
  }
  if (field.type() == FieldDescriptor::TYPE_BOOL) return "1";
  return std::to_string(Fields().GetInt64(problem, &field));
}

bool IsDefault(const v1::Problem& problem, const FieldDescriptor& field) {
  v1::Problem without = problem;
  Fields().ClearField(&without, &field);
  const StatusOr<v1::Problem> restored = Normalize(without);
  return restored.ok() && restored->SerializeAsString() == problem.SerializeAsString();
}

bool IsAlwaysShown(std::string_view name) {
  return name == "op" || name == "shape" || name == "dtype";
}

}  // namespace

std::vector<std::string> ChoicesOf(const FieldDescriptor& field) {
  std::vector<std::string> names;
  for (int i = 1; i < field.enum_type()->value_count(); ++i) {
    const int value = field.enum_type()->value(i)->number();
    if (field.name() == "op" || SomeOperationTakes(field, value))
      names.push_back(NameOf(*field.enum_type(), value));
  }
  return names;
}

Status SetField(v1::Problem& problem, std::string_view name, std::string_view text) {
  const FieldDescriptor* const field =
      v1::Problem::descriptor()->FindFieldByName(std::string(name));
  if (field == nullptr) return BadInput("a problem has no field {}", Quoted(name));
  if (name == "shape") return SetShape(problem, text);
  if (name == "align") return SetAlignment(problem, text);
  if (field->is_repeated()) return SetList(problem, *field, text);
  if (field->type() == FieldDescriptor::TYPE_ENUM) return SetEnum(problem, *field, text);
  if (field->type() == FieldDescriptor::TYPE_BOOL) return SetBool(problem, *field, text);
  return SetCount(problem, *field, text);
}

FieldTexts FieldsOf(const v1::Problem& problem) {
  std::vector<const FieldDescriptor*> present;
  Fields().ListFields(problem, &present);
  FieldTexts texts;
  for (const FieldDescriptor* field : present) {
    if (IsAlwaysShown(field->name()) || !IsDefault(problem, *field)) {
      texts.emplace_back(field->name(), TextOf(problem, *field));
    }
  }
  return texts;
}

std::string Describe(const v1::Problem& problem) {
  std::vector<std::string> words;
  for (auto& [name, text] : FieldsOf(problem)) {
    std::ranges::replace(text, ' ', ',');
    if (IsAlwaysShown(name)) {
      words.push_back(text);
    } else if (v1::Problem::descriptor()->FindFieldByName(name)->type() ==
               FieldDescriptor::TYPE_BOOL) {
      words.push_back(name);
    } else {
      words.push_back(fmt::format("{}={}", name, text));
    }
  }
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace gemmtune
