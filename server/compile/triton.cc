#include "server/compile/triton.h"

#include <google/protobuf/util/json_util.h>

#include <fstream>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/hash.h"
#include "base/python.h"
#include "gemmtune/v1/triton.pb.h"
#include "server/compile/code_object.h"
#include "server/compile/compiler.h"
#include "server/compile/hip_options.h"

namespace gemmtune {
namespace {

const std::vector<std::pair<std::string, std::string>>& Scripts() {
  static const std::vector<std::pair<std::string, std::string>> scripts = {
#include "triton_scripts.inc"
  };
  return scripts;
}

// Python looks for modules beside its script, and so not in the server's working directory.
StatusOr<TemporaryDirectory> UnpackScripts() {
  GT_ASSIGN_OR_RETURN(TemporaryDirectory directory, TemporaryDirectory::Create());
  for (const auto& [name, text] : Scripts()) {
    // WriteFile would wait for the disk.
    const Path path = directory.path() / Path(name).filename();
    if (!(std::ofstream(path) << text << std::flush))
      return Failure("cannot write {}", Quoted(path.string()));
  }
  return directory;
}

// A Python that has imported Triton, and answers TritonJobs.
class TritonProcess {
 public:
  static StatusOr<std::unique_ptr<TritonProcess>> Start(const std::string& python) {
    GT_ASSIGN_OR_RETURN(TemporaryDirectory directory, UnpackScripts());
    GT_ASSIGN_OR_RETURN(std::unique_ptr<Child> child,
                        Child::Start({python, directory.path() / "gemmtune_serve.py"}));
    return std::make_unique<TritonProcess>(std::move(directory), std::move(child));
  }

  TritonProcess(TemporaryDirectory directory, std::unique_ptr<Child> child)
      : directory_(std::move(directory)), child_(std::move(child)) {}

  // The server's own timeout ends a wait that is too long. After an error the process is gone.
  StatusOr<v1::TritonReply> Ask(const v1::TritonJob& job) {
    namespace json = google::protobuf::util;
    json::JsonPrintOptions options;
    options.preserve_proto_field_names = true;
    options.always_print_primitive_fields = true;
    std::string request;
    if (!json::MessageToJsonString(job, &request, options).ok())
      return Failure("the job for Triton is garbled");
    child_->channel().Send(request).IgnoreError();  // If it has died, that is found out next.
    const StatusOr<std::string> answer = child_->channel().Receive();
    v1::TritonReply reply;
    if (answer.ok() && json::JsonStringToMessage(*answer, &reply).ok()) return reply;
    child_->channel().HangUp();
    const Exit exit = child_->Kill(std::chrono::seconds(2));
    return CompilerDied(exit, Excerpt(Log()));
  }

  // What it has printed since the last job began.
  std::string Log() const { return ReadFile(directory_.path() / "log").value_or(""); }

 private:
  TemporaryDirectory directory_;
  std::unique_ptr<Child> child_;
};

ipc::CompileOutput OutputOf(v1::TritonReply reply, v1::Backend backend, const std::string& log) {
  ipc::CompileOutput output;
  if (reply.has_rejection()) {
    output.set_rejection(Printable(reply.rejection(), 1500));
  } else if (reply.has_description()) {
    output.set_code(reply.description().SerializeAsString());
  } else {
    const bool amd = backend == v1::BACKEND_HIP;
    if (amd) reply.mutable_launch()->set_driver_version(kLeastHipDriver);
    *output.mutable_resources() = amd ? ReadCodeObject(reply.code()) : ParsePtxasLog(log);
    output.set_launch(reply.launch().SerializeAsString());
    output.set_code(std::move(*reply.mutable_code()));
  }
  return output;
}

}  // namespace

StatusOr<ipc::Compiler> FindTriton() {
  GT_ASSIGN_OR_RETURN(const TemporaryDirectory directory, UnpackScripts());
  std::vector<std::string> causes;
  for (const std::string& python : PythonsToTry()) {
    const StatusOr<Finished> run = RunProgram({python, directory.path() / "gemmtune_probe.py"});
    if (!run.ok()) {
      causes.push_back(MessageOf(run.status()));
      continue;
    }
    // Warnings may come before the script's own line, which is VERSION, BUILD and PYTHON.
    std::vector<std::string> lines = Split(run->output, "\n");
    std::erase(lines, "");
    const std::string last = lines.empty() ? run->exit.Describe() : lines.back();
    const std::vector<std::string> words = Split(last, "\t");
    if (!run->exit.ok() || words.size() != 3) {
      causes.push_back(fmt::format("{}: {}", Quoted(python), Printable(last, 200)));
      continue;
    }
    std::string build = words[1];
    for (const auto& [name, text] : Scripts()) build += text;
    ipc::Compiler found;
    found.set_version(
        fmt::format("Triton {} (build {:.8})", Printable(words[0], 100), Sha256(build)));
    found.set_path(words[2]);
    return found;
  }
  return Unmet(
      "no Python with Triton was found ({}); `pip install triton`, or name a Python that has it in "
      "GEMMTUNE_PYTHON",
      fmt::join(causes, "; "));
}

StatusOr<ipc::CompileOutput> CompileWithTriton(const ipc::CompileJob& job) {
  // It is never destroyed, as it ends with the worker's process group.
  static auto& process = *new std::unique_ptr<TritonProcess>;
  v1::TritonJob request;
  if (!request.ParseFromString(job.text())) return Failure("the job for Triton is garbled");
  if (process == nullptr) {
    GT_ASSIGN_OR_RETURN(process, TritonProcess::Start(job.compiler_path()));
  }
  StatusOr<v1::TritonReply> reply = process->Ask(request);
  if (!reply.ok()) {
    process = nullptr;
    return reply.status();
  }
  if (reply->has_accident()) return Failure("{}", Printable(reply->accident(), 1500));
  ipc::CompileOutput output = OutputOf(*std::move(reply), job.backend(), process->Log());
  // A module that does not run may only lack a package, or a GPU.
  output.set_rejected_here(request.has_describe() && output.has_rejection());
  return output;
}

}  // namespace gemmtune
