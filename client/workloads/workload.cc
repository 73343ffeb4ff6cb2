#include "client/workloads/workload.h"

#include <functional>

#include "client/workloads/input.h"
#include "client/workloads/json.h"
#include "client/workloads/lines.h"
#include "client/workloads/model.h"
#include "client/workloads/tally.h"
#include "client/workloads/trace.h"
#include "client/workloads/values.h"

namespace gemmtune {
namespace {

constexpr const char* kTrace = "PyTorch profiler trace";
constexpr const char* kModel = "model configuration";

// A second document would otherwise be dropped in silence.
void CheckNothingFollows(Input& input, Tally& tally) {
  std::string line;
  for (int64_t number = input.line(); input.ReadLine(line); number = input.line()) {
    MakePlain(line);
    const size_t start = line.find_first_not_of(" \t");
    if (start == std::string::npos || IsComment(line.substr(start))) continue;
    return tally.Check(number, BadInput("there is more text after the end of the JSON"));
  }
}

// ModelOpt leaves config.json as it was, and describes the weights beside it.
Path QuantizationBeside(const Path& path) {
  std::error_code ignored;
  const Path beside = path.parent_path() / "hf_quant_config.json";
  return path.filename() == "config.json" && exists(beside, ignored) ? beside : Path();
}

Status AddModel(const JsonDocument& document, const Path& path, const ModelOptions& options,
                Tally& tally) {
  GT_RETURN_IF_ERROR(CheckModelOptions(options));
  const Path quantization = QuantizationBeside(path);
  const std::string why =
      quantization.empty() ? WhyNotNative(document) : "it has an hf_quant_config.json";
  if (!why.empty()) {
    GT_ASSIGN_OR_RETURN(const Layers layers,
                        AskTransformers(document, quantization, why, options.pythons, tally));
    return AddLayers(layers, options, tally);
  }
  const std::optional<Layers> layers = ReadNatively(document, tally);
  return layers.has_value() ? AddLayers(*layers, options, tally) : OkStatus();
}

// Returns the format's name, or "" for a document that is of none.
StatusOr<std::string> ReadDocument(Input& input, const Path& path, const ModelOptions& options,
                                   Tally& tally) {
  TraceReader trace(tally);
  const StatusOr<JsonDocument> document =
      ReadJson(input, TraceReader::Wants, std::bind_front(&TraceReader::Add, &trace));
  if (!document.ok()) {
    tally.Check(input.line(), document.status());
    return "JSON";
  }
  if (tally.HasEnoughErrors()) return kTrace;
  trace.Finish();
  if (document->has_events) {
    CheckNothingFollows(input, tally);
    return kTrace;
  }
  if (!IsModelConfiguration(*document)) {
    tally.Note("the JSON that the file begins with was passed over");
    return "";
  }
  CheckNothingFollows(input, tally);
  GT_RETURN_IF_ERROR(AddModel(*document, path, options, tally));
  return kModel;
}

StatusOr<std::string> ReadInto(const Path& path, const ModelOptions& options, Tally& tally) {
  GT_ASSIGN_OR_RETURN(Input input, Input::Open(path));
  std::string format;
  if (AtJson(input)) {
    GT_ASSIGN_OR_RETURN(format, ReadDocument(input, path, options, tally));
  } else if (input.Ahead(1).empty() && input.status().ok()) {
    return BadInput("the file is empty");
  }
  // A log may well begin with a line of JSON.
  if (format.empty()) format = ReadLines(input, path.filename().string(), tally);
  GT_RETURN_IF_ERROR(input.status());
  if (format.empty()) {
    return BadInput(
        "no problems were found. A table needs a header with `shape`, or with M, N and K. Also "
        "read are TunableOp files, cuBLASLt logs (CUBLASLT_LOG_LEVEL=2), hipBLASLt logs "
        "(HIPBLASLT_LOG_MASK=32 or 64), PyTorch profiler traces and a model's config.json");
  }
  const bool has_options =
      !options.tokens.empty() || options.tensor_parallel != 1 || options.unfused;
  if (has_options && format != kModel) {
    tally.Note("--tokens, --tp and --unfused have no effect, as this is no model's configuration");
  }
  return format;
}

}  // namespace

StatusOr<Workload> ReadWorkload(const Path& path, const ModelOptions& options,
                                size_t most_problems) {
  std::error_code ignored;
  const Path file = path != "-" && is_directory(path, ignored) ? path / "config.json" : path;
  const std::string name = file == "-" ? "standard input" : file.string();
  Tally tally(most_problems);
  StatusOr<std::string> format = ReadInto(file, options, tally);
  if (!format.ok()) return Annotate(format.status(), name);
  const bool is_empty = tally.empty();
  GT_ASSIGN_OR_RETURN(Workload workload, std::move(tally).Finish(name, *format));
  if (is_empty && *format == kTrace) {
    return BadInput("{}: the trace has no aten::mm or its like; profile with CPU activities", name);
  }
  if (is_empty) workload.notes.emplace_back("the file has no rows");
  return workload;
}

}  // namespace gemmtune
