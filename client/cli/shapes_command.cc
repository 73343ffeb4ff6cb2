// `gemmtune shapes`.
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/workload_file.h"
#include "client/rpc/json.h"
#include "client/workloads/shape_file.h"

namespace gemmtune {
namespace {

std::string JsonList(const std::vector<std::string>& items) {
  return items.empty() ? "[]" : fmt::format("[\n  {}\n ]", fmt::join(items, ",\n  "));
}

StatusOr<std::string> WorkloadJson(const Workload& workload) {
  std::vector<std::string> problems;
  for (const CountedProblem& counted : workload.problems) {
    GT_ASSIGN_OR_RETURN(const std::string problem, ToJson(counted.problem, JsonSpacing::kCompact));
    problems.push_back(fmt::format(R"({{"problem": {}, "count": {}}})", problem, counted.count));
  }
  std::vector<std::string> left_out;
  left_out.reserve(workload.left_out.size());
  for (const LeftOut& rows : workload.left_out) {
    left_out.push_back(
        fmt::format(R"({{"kind": {}, "count": {}}})", JsonString(rows.kind), rows.count));
  }
  std::vector<std::string> notes;
  notes.reserve(workload.notes.size());
  for (const std::string& note : workload.notes) notes.push_back(JsonString(note));
  return fmt::format(
      "{{\n \"format\": {},\n \"problems\": {},\n \"left_out\": {},\n \"notes\": {}\n}}\n",
      JsonString(workload.format), JsonList(problems), JsonList(left_out), JsonList(notes));
}

}  // namespace

Status Commands::Shapes() {
  GT_ASSIGN_OR_RETURN(const Workload workload, LoadWorkload(options_));
  GT_ASSIGN_OR_RETURN(output_,
                      options_.json ? WorkloadJson(workload) : ToShapeFile(workload.problems));
  return OkStatus();
}

}  // namespace gemmtune
