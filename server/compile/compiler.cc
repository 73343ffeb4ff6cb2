#include "server/compile/compiler.h"

#include <algorithm>

namespace gemmtune {

std::vector<const Compiler*> CompilersOf(v1::Backend backend) {
  if (backend == v1::BACKEND_HIP) return {&HipRtc(), &HipClang()};
  return {backend == v1::BACKEND_CUDA ? &Nvrtc() : &HostCompiler()};
}

std::string NamedText(const ipc::CompileJob& job) {
  return fmt::format("#line 1 {}\n{}", Quoted(job.name()), job.text());
}

rtc::Api BindRtc(SharedLibrary& library, const std::string& prefix, const std::string& binary) {
  return {.GetErrorString = library[prefix + "GetErrorString"],
          .CreateProgram = library[prefix + "CreateProgram"],
          .DestroyProgram = library[prefix + "DestroyProgram"],
          .CompileProgram = library[prefix + "CompileProgram"],
          .GetProgramLogSize = library[prefix + "GetProgramLogSize"],
          .GetProgramLog = library[prefix + "GetProgramLog"],
          .GetCodeSize = library[prefix + "Get" + binary + "Size"],
          .GetCode = library[prefix + "Get" + binary]};
}

RtcOutcome RunRtc(const rtc::Api& api, const std::string& text, const std::string& name,
                  const std::vector<std::string>& options) {
  void* program = nullptr;
  RtcOutcome outcome{api.CreateProgram(&program, text.c_str(), name.c_str(), 0, nullptr, nullptr)};
  if (outcome.result != 0) return outcome;
  const auto fetch = [&](auto get_size, auto get) -> std::string {
    size_t size = 0;
    if (get_size(program, &size) != 0) return "";
    std::string bytes(size, '\0');
    return get(program, bytes.data()) == 0 ? bytes : "";
  };
  std::vector<const char*> words(options.size());
  std::ranges::transform(options, words.begin(), [](const auto& word) { return word.c_str(); });
  outcome.result = api.CompileProgram(program, static_cast<int>(words.size()), words.data());
  outcome.log = fetch(api.GetProgramLogSize, api.GetProgramLog);
  std::erase(outcome.log, '\0');
  if (outcome.result == 0) outcome.code = fetch(api.GetCodeSize, api.GetCode);
  api.DestroyProgram(&program);
  return outcome;
}

std::string Excerpt(std::string_view log) {
  const size_t error = std::min(log.find("error"), log.find("LLVM ERROR"));
  const size_t line = error == std::string_view::npos ? 0 : log.rfind('\n', error) + 1;
  return Printable(log.substr(line, log.find_last_not_of('\n') + 1 - line), 1500);
}

Status CompilerDied(const Exit& exit, const std::string& log) {
  return Error(exit.crashed() ? StatusCode::kAborted : StatusCode::kInternal, "the compiler {}{}{}",
               exit.Describe(), log.empty() ? "" : ": ", log);
}

bool IsOverLimit(std::string_view log) {
  return log.find(") exceeds limit (") != std::string_view::npos ||
         log.find("ran out of registers") != std::string_view::npos;
}

// A compiler that crashes, or runs out of memory or disk, may fail with the same status. It points
// at no line then, though its name may end in a number: "clang++-22: error: ".
bool BlamesTheSource(const std::string& log) {
  const auto points_at_a_line = [](std::string_view line) {
    const size_t label = line.find(": error: ");
    if (label == std::string_view::npos) return false;
    const size_t colon = line.substr(0, label).find_last_not_of("0123456789");
    return colon != std::string_view::npos && colon + 1 < label && line[colon] == ':';
  };
  return IsOverLimit(log) || std::ranges::any_of(Split(log, "\n"), points_at_a_line);
}

}  // namespace gemmtune
