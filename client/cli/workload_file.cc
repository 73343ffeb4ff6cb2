#include "client/cli/workload_file.h"

#include <cstdio>

#include "base/text.h"

namespace gemmtune {
namespace {

StatusOr<ModelOptions> ModelOptionsOf(const Options& options) {
  ModelOptions model{.unfused = options.unfused};
  GT_ASSIGN_OR_RETURN(model.tokens, ParseWholeNumbers("a count in --tokens", options.tokens));
  if (!options.tensor_parallel.empty()) {
    GT_ASSIGN_OR_RETURN(model.tensor_parallel, ParseWholeNumber("--tp", options.tensor_parallel));
  }
  return model;
}

void SayOfFile(std::string_view sentence) {
  std::fprintf(stderr, "gemmtune: %s\n", Printable(sentence, std::string::npos).c_str());
}

}  // namespace

StatusOr<Workload> LoadWorkload(const Options& options) {
  GT_ASSIGN_OR_RETURN(const ModelOptions model, ModelOptionsOf(options));
  GT_ASSIGN_OR_RETURN(Workload workload, ReadWorkload(options.file, model));
  for (const std::string& note : workload.notes) SayOfFile("note: " + note);
  for (const LeftOut& rows : workload.left_out) {
    SayOfFile(fmt::format("left out, as no operation computes them: {} (count {})", rows.kind,
                          rows.count));
  }
  return workload;
}

}  // namespace gemmtune
