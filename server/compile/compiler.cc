#include "server/compile/compiler.h"

#include <absl/strings/ascii.h>

#include <algorithm>

namespace gemmtune {

std::vector<const Compiler*> CompilersOf(v1::Backend backend) {
  if (backend == v1::BACKEND_HIP) return {&HipRtc(), &HipClang()};
  return {backend == v1::BACKEND_CUDA ? &Nvrtc() : &HostCompiler()};
}

std::string NamedText(const wire::CompileJob& job) {
  return fmt::format("#line 1 {}\n{}", Quoted(job.name()), job.text());
}

std::string FetchBytes(void* program, int (*get_size)(void*, size_t*), int (*get)(void*, char*)) {
  size_t size = 0;
  if (get_size(program, &size) != 0) return "";
  std::string bytes(size, '\0');
  return get(program, bytes.data()) == 0 ? bytes : "";
}

std::string Excerpt(std::string_view log) {
  const size_t error = log.find("error");
  const size_t line = error == std::string_view::npos ? 0 : log.rfind('\n', error) + 1;
  return Printable(log.substr(line, log.find_last_not_of('\n') + 1 - line), 1500);
}

bool IsOverLimit(std::string_view log) {
  return log.find(") exceeds limit (") != std::string_view::npos ||
         log.find("ran out of registers") != std::string_view::npos;
}

// A compiler that runs out of memory or disk fails with the same status, but points at no line.
bool BlamesTheSource(const std::string& log) {
  return IsOverLimit(log) || std::ranges::any_of(Split(log, "\n"), [](const std::string& line) {
           const size_t label = line.find(": error: ");
           return label != std::string::npos && label > 0 && absl::ascii_isdigit(line[label - 1]);
         });
}

}  // namespace gemmtune
