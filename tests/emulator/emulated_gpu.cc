#include "tests/emulator/emulated_gpu.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"

namespace gemmtune {
namespace {

using wave::Command;

constexpr auto kLongestCall = std::chrono::minutes(5);

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

// The start of a report, without the emulator's own frames.
std::string Abridge(const std::string& report) {
  std::vector<std::string> lines;
  for (const std::string& line : Split(report, "\n")) {
    if (line.starts_with("SUMMARY") || line.starts_with("allocated by")) break;
    const bool is_ours = line.find("tests/emulator/device/") != std::string::npos ||
                         line.find("libsanitizer") != std::string::npos ||
                         line.find("<null>") != std::string::npos;
    if (!line.empty() && !line.starts_with("=====") && !is_ours) lines.push_back(line);
  }
  return Printable(fmt::to_string(fmt::join(lines, "\n  ")), 3000);
}

}  // namespace

StatusOr<std::unique_ptr<EmulatedGpu>> EmulatedGpu::Start(const std::string& arch) {
  std::unique_ptr<EmulatedGpu> gpu(new EmulatedGpu);
  gpu->log_ = Descriptor(memfd_create("wave-device.log", MFD_CLOEXEC));
  const std::string log = fmt::format("/proc/{}/fd/{}", getpid(), gpu->log_.get());
  GT_ASSIGN_OR_RETURN(gpu->process_, Child::Start({WAVE_DEVICE, arch, log}));
  return gpu;
}

StatusOr<std::string> EmulatedGpu::Ask(const wave::Request& request, std::string_view payload) {
  GT_RETURN_IF_ERROR(fault_);
  process_->channel().Send(wave::Encode(request).append(payload)).IgnoreError();
  StatusOr<std::string> reply = process_->channel().Receive({}, Clock::now() + kLongestCall);
  if (reply.ok()) return reply;
  const Exit exit = process_->Kill(std::chrono::seconds(5));
  const std::string report = Abridge(ReadToEnd(log_).value_or(""));
  fault_ = report.empty()
               ? Failure("the emulator {}: {}", exit.Describe(), MessageOf(reply.status()))
               : Failure("{}", report);
  return fault_;
}

StatusOr<char*> EmulatedGpu::AskForMemory(Command command, int64_t bytes) {
  GT_ASSIGN_OR_RETURN(const std::string reply, Ask({command, 0, 0, bytes}));
  std::string_view rest = reply;
  char* const memory = wave::Take<char*>(rest);
  if (memory != nullptr) return memory;
  return Error(StatusCode::kResourceExhausted, "the emulator has no {}", FormatBytes(bytes));
}

Status EmulatedGpu::Free(void* memory) { return Ask({Command::kFree, AddressOf(memory)}).status(); }

Status EmulatedGpu::Write(void* target, std::string_view bytes) {
  return Ask({Command::kWrite, AddressOf(target)}, bytes).status();
}

StatusOr<std::string> EmulatedGpu::Read(const void* source, int64_t bytes) {
  return Ask({Command::kRead, AddressOf(source), 0, bytes});
}

Status EmulatedGpu::Fill(void* target, uint8_t value, int64_t bytes) {
  return Ask({Command::kFill, AddressOf(target), value, bytes}).status();
}

Status EmulatedGpu::Copy(void* target, const void* source, int64_t bytes) {
  return Ask({Command::kCopy, AddressOf(target), AddressOf(source), bytes}).status();
}

Status EmulatedGpu::Forbid(void* base, const std::vector<wave::Range>& ranges) {
  std::string payload;
  for (const wave::Range& range : ranges) payload += wave::Encode(range);
  return Ask({Command::kForbid, AddressOf(base)}, payload).status();
}

Status EmulatedGpu::Allow(void* target, int64_t bytes) {
  return Ask({Command::kAllow, AddressOf(target), 0, bytes}).status();
}

StatusOr<wave::Loaded> EmulatedGpu::Load(const Path& module, const std::string& kernel) {
  GT_ASSIGN_OR_RETURN(const std::string reply,
                      Ask({Command::kLoad}, module.string() + '\0' + kernel));
  std::string_view rest = reply;
  const auto loaded = wave::Take<wave::Loaded>(rest);
  if (loaded.handle != 0) return loaded;
  return Error(StatusCode::kNotFound, "the binary has no kernel {}", Quoted(kernel));
}

std::string EmulatedGpu::Pack(const wave::Loaded& kernel, void* const* parameters) {
  std::string packed;
  for (int i = 0; i < kernel.signature.parameters; ++i) {
    packed.append(static_cast<const char*>(parameters[i]), kernel.signature.bytes[i]);
  }
  return packed;
}

Status EmulatedGpu::Launch(const wave::Loaded& kernel, const wave::Geometry& geometry,
                           const std::string& packed) {
  return Ask({Command::kLaunch, kernel.handle}, wave::Encode(geometry) + packed).status();
}

}  // namespace gemmtune
