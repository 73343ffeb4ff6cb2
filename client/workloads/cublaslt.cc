// "[cublasLt][619][Trace][cublasLtMatmul] ... Adesc=[type=R_16BF rows=768 cols=2304 ld=768] ...".
// hipBLASLt's trace has the same form.

#include <re2/re2.h>

#include "base/text.h"
#include "client/workloads/logs.h"

namespace gemmtune {
namespace {

// The pairs of "name=[key=value key=value]".
StatusOr<Record> DescriptorOf(std::string_view line, std::string_view name) {
  const size_t start = line.find(fmt::format("{}=[", name));
  const size_t end = line.find(']', start);
  if (end == std::string_view::npos) return BadInput("{} is missing or cut short", name);
  const size_t first = start + name.size() + 2;
  Record record;
  for (const std::string& pair : Split(line.substr(first, end - first), " \t")) {
    const size_t equals = pair.find('=');
    if (equals != std::string::npos) record.Set(pair.substr(0, equals), pair.substr(equals + 1));
  }
  return record;
}

// A matrix as the GEMM sees it, after any transposition.
struct Factor {
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t batch = 1;
  std::string type;
  LoggedProduct::Matrix storage;
  bool tiled = false;
};

StatusOr<Factor> ParseFactor(const Record& descriptor, std::string_view operation) {
  if (operation != "OP_N" && operation != "OP_T" && operation != "OP_C") {
    return BadInput("its operation is {}, but must be OP_N or OP_T", Quoted(operation));
  }
  if (!descriptor.Has("type")) return BadInput("type is missing");
  Factor factor{.type = LoggedType(descriptor.Text("type"))};
  GT_ASSIGN_OR_RETURN(factor.rows, descriptor.Number("rows"));
  GT_ASSIGN_OR_RETURN(factor.cols, descriptor.Number("cols"));
  GT_ASSIGN_OR_RETURN(factor.batch, descriptor.Number("batchCount", 1));
  GT_ASSIGN_OR_RETURN(factor.storage.pitch, descriptor.Number("ld", 0));
  const std::string_view order = descriptor.Text("order", "ORDER_COL");
  if (operation != "OP_N") std::swap(factor.rows, factor.cols);
  factor.storage.transposed = (operation != "OP_N") != (order == "ORDER_ROW");
  factor.tiled = order != "ORDER_COL" && order != "ORDER_ROW";
  return factor;
}

StatusOr<Factor> FactorOf(std::string_view line, std::string_view name,
                          std::string_view operation) {
  GT_ASSIGN_OR_RETURN(const Record descriptor, DescriptorOf(line, name));
  StatusOr<Factor> factor = ParseFactor(descriptor, operation);
  return factor.ok() ? factor : Annotate(factor.status(), name);
}

Scales ScalesOfMode(std::string_view mode) {
  if (mode == "VEC32_UE8M0") return Scales::kMx;
  if (mode == "VEC16_UE4M3") return Scales::kNv;
  if (mode == "VEC128_32F") return Scales::kRowBlocks;
  if (mode == "BLK128x128_32F") return Scales::kSquareBlocks;
  const bool in_blocks = mode.starts_with("VEC") || mode.starts_with("BLK");
  return in_blocks ? Scales::kOtherBlocks : Scales::kNotInBlocks;
}

// "EPILOGUE_GELU_BIAS" fuses "GELU_TANH".
std::string FusedIn(const Record& compute, std::string_view line) {
  static const RE2 kBeta(R"(\bbeta=([^\s\[]+))");
  static const RE2 kPlainParts("^EPILOGUE|_DEFAULT$|_BIAS|_EXT$");
  std::string epilogue(compute.Text("epilogue"));
  RE2::GlobalReplace(&epilogue, kPlainParts, "");
  if (compute.Has("amaxDPointer")) return "amax";
  if (epilogue.empty()) return "";
  std::string beta;
  RE2::PartialMatch(line, kBeta, &beta);
  return EpilogueName(epilogue.substr(1), IsNonZero(beta));
}

Status AddCall(std::string_view line, Tally& tally) {
  if (line.find("rowsArray=") != std::string_view::npos) {
    tally.LeaveOut("grouped products whose extents are not logged");
    return OkStatus();
  }
  GT_ASSIGN_OR_RETURN(const Record compute, DescriptorOf(line, "computeDesc"));
  GT_ASSIGN_OR_RETURN(const Factor a, FactorOf(line, "Adesc", compute.Text("transa", "OP_N")));
  GT_ASSIGN_OR_RETURN(const Factor b, FactorOf(line, "Bdesc", compute.Text("transb", "OP_N")));
  GT_ASSIGN_OR_RETURN(const Factor d, FactorOf(line, "Ddesc", "OP_N"));
  if (a.cols != b.rows || a.rows != d.rows || b.cols != d.cols) {
    return BadInput("a {}x{} matrix times a {}x{} one does not give {}x{}", a.rows, a.cols, b.rows,
                    b.cols, d.rows, d.cols);
  }
  if (a.tiled || b.tiled || d.tiled) {
    tally.LeaveOut(fmt::format("tiled {} products", a.type));
    return OkStatus();
  }
  const bool fast = compute.Text("computeType").find("FAST") != std::string_view::npos;
  const auto format = [&](const Factor& factor, std::string_view mode) {
    return WithScales(fast && factor.type == "f32" ? "tf32" : factor.type,
                      ScalesOfMode(compute.Text(mode)));
  };
  LoggedProduct call = {.m = d.rows,
                        .n = d.cols,
                        .k = a.cols,
                        .batch = d.batch,
                        .a = a.storage,
                        .b = b.storage,
                        .out = {.pitch = d.storage.pitch},
                        .kind = {.a = format(a, "aScaleMode"),
                                 .b = format(b, "bScaleMode"),
                                 .out = d.type,
                                 .fused = FusedIn(compute, line)},
                        .bias = compute.Text("epilogue").find("_BIAS") != std::string_view::npos};
  if (!d.storage.transposed) return tally.AddProduct(FromColumnMajor(call));
  // A row-major result makes it our GEMM as it stands, whose "n" is row-major storage.
  call.a.transposed = !call.a.transposed;
  call.b.transposed = !call.b.transposed;
  return tally.AddProduct(call);
}

}  // namespace

std::optional<Status> ReadCublasLtLine(std::string_view line, Tally& tally) {
  // Higher log levels repeat a call's descriptors on [Api] lines, and for each heuristic.
  static const RE2 kCall(R"(\[Trace\]\[(?:cublasLt[A-Z]*Matmul|rocblaslt_matmul)\])");
  re2::StringPiece rest(line);
  if (!RE2::FindAndConsume(&rest, kCall)) return std::nullopt;
  // Processes that share a log may write into one another's lines.
  Status status;
  for (bool more = true; more && status.ok();) {
    const char* const start = rest.data();
    const size_t size = rest.size();
    more = RE2::FindAndConsume(&rest, kCall);
    status = AddCall({start, more ? size - rest.size() : size}, tally);
  }
  return status;
}

}  // namespace gemmtune
