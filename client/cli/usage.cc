#include "client/cli/usage.h"

#include <absl/strings/str_replace.h>

#include "gemmtune/v1/problem.pb.h"
#include "ops/amd_arch.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

using google::protobuf::FieldDescriptor;

// A client links no kernels, so it has lists of its own, which tests hold to BuiltInFamilies and
// kNvidiaArchs.
constexpr std::array kFamilyNames = {
    "amd_matrix",       "ampere_mma",      "cpu_dot",          "cpu_mx",       "cpu_packed",
    "cpu_shuffle",      "cpu_sum",         "cublaslt",         "direct_mma",   "f32_fma",
    "hipblaslt",        "hopper_few_rows", "hopper_many_rows", "hopper_mixed", "hopper_packed",
    "library_sequence", "mixed_mma",       "mx_stream",        "mx_wgmma",     "portable_shuffle",
    "portable_sum",     "sequence"};

std::vector<std::string> ArchNames() {
  std::vector<std::string> names = {"sm_80",  "sm_86",  "sm_87",  "sm_89",  "sm_90",
                                    "sm_100", "sm_103", "sm_110", "sm_120", "sm_121"};
  for (const AmdArch& arch : kAmdArchs) names.emplace_back(arch.name);
  names.emplace_back("cpu");
  return names;
}

}  // namespace

std::vector<std::string> ValuesOfFlag(const std::string& flag) {
  if (flag == "arch") return ArchNames();
  if (flag == "family") return {kFamilyNames.begin(), kFamilyNames.end()};
  const FieldDescriptor* const field =
      v1::Problem::descriptor()->FindFieldByName(absl::StrReplaceAll(flag, {{"-", "_"}}));
  if (field == nullptr || field->enum_type() == nullptr) return {};
  return ChoicesOf(*field);
}

}  // namespace gemmtune
