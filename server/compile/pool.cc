#include "server/compile/pool.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <utility>

#include "base/hash.h"
#include "base/sleep.h"
#include "server/compile/compiler.h"
#include "server/compile/memory_limit.h"
#include "server/compile/plain_words.h"

namespace gemmtune {
namespace {

// A worker that has loaded NVRTC holds a hundred megabytes.
constexpr auto kLongestRest = std::chrono::minutes(5);
constexpr auto kPauseBetweenAttempts = std::chrono::milliseconds(50);

std::vector<std::string> OptionsFor(const v1::Device& device, const Source& source) {
  if (source.triton) return {};
  std::vector<std::string> options = CompilerOf(device.backend()).Options(device);
  for (const auto& [name, value] : source.definitions) {
    options.push_back(fmt::format("-D{}={}", name, value));
  }
  return options;
}

}  // namespace

void Build::Finish(StatusOr<Compilation> result) {
  if (result.ok() && result->failure.has_value()) {
    const std::string& log = *result->failure;
    result_ = IsOverLimit(log) ? absl::ResourceExhaustedError(log) : Failure("{}", log);
  } else {
    result_ = std::move(result);
  }
  done_ = true;
}

std::string CompilePool::KeyOf(const Toolchain& toolchain, const Source& source) {
  std::vector<std::string> parts = OptionsFor(toolchain.device, source);
  parts.insert(parts.end(),
               {toolchain.CompilerFor(source).version(), toolchain.device.arch(), source.name});
  {
    const std::lock_guard lock(mutex_);
    auto& [text, hash] = texts_[source.name];
    if (text != source.text) {
      text = source.text;
      hash = Sha256(text);
    }
    parts.push_back(hash);
  }
  return Sha256(fmt::to_string(fmt::join(parts, std::string_view("\0", 1))));
}

SharedBuild CompilePool::Find(const std::string& key) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = in_hand_.find(key); found != in_hand_.end()) {
      if (SharedBuild build = found->second.lock()) return build;
    }
  }
  StatusOr<std::optional<Compilation>> stored = store_.FindCompilation(key);
  if (!stored.ok()) spdlog::warn("cannot read a stored binary: {}", MessageOf(stored.status()));
  if (!stored.ok() || !stored->has_value()) return nullptr;
  auto build = std::make_shared<Build>();
  build->from_store_ = true;
  build->Finish(**std::move(stored));
  return build;
}

SharedBuild CompilePool::Request(const Toolchain& toolchain, const Source& source,
                                 Urgency urgency) {
  if (Status plain = CheckPlainWords(toolchain.device, source); !plain.ok()) {
    auto refused = std::make_shared<Build>();
    refused->Finish(std::move(plain));
    return refused;
  }
  Task task{.key = KeyOf(toolchain, source), .urgency = urgency};
  if (SharedBuild build = Find(task.key)) {
    const std::lock_guard lock(mutex_);
    if (!build->done()) Hasten(task.key, urgency);
    return build;
  }
  task.job.set_backend(toolchain.device.backend());
  task.job.set_name(PlainName(source.name));
  task.job.set_triton(source.triton);
  task.job.set_compiler(toolchain.CompilerFor(source).version());
  task.job.set_compiler_path(toolchain.CompilerFor(source).path());
  task.job.set_memory_limit_bytes(memory_bytes_);
  task.job.set_text(source.text);
  for (const std::string& option : OptionsFor(toolchain.device, source)) {
    task.job.add_options(option);
  }

  const std::lock_guard lock(mutex_);
  if (SharedBuild build = in_hand_[task.key].lock()) {
    Hasten(task.key, urgency);
    return build;
  }
  auto build = std::make_shared<Build>();
  in_hand_[task.key] = task.build = build;
  task.unwanted = build->unwanted_.get_token();
  queue_.push_back(std::move(task));
  if (queue_.size() > idle_ && std::cmp_less(threads_.size(), size_)) {
    threads_.emplace_back([this](const std::stop_token& closing) { Work(closing); });
  }
  work_.notify_one();
  return build;
}

void CompilePool::Wait(const std::function<bool()>& ready, const std::stop_token& stop,
                       Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  finished_.wait_until(lock, stop, deadline, ready);
}

void CompilePool::Hasten(const std::string& key, Urgency urgency) {
  for (Task& task : queue_) {
    if (task.key == key) task.urgency = std::min(task.urgency, urgency);
  }
}

void CompilePool::Work(const std::stop_token& closing) {
  std::unique_ptr<Worker> worker;
  std::unique_lock lock(mutex_);
  while (!closing.stop_requested()) {
    ++idle_;
    work_.wait_for(lock, closing, kLongestRest, [&] { return !queue_.empty(); });
    --idle_;
    if (queue_.empty()) {
      lock.unlock();
      worker = nullptr;
      lock.lock();
      continue;
    }
    const auto next = std::ranges::min_element(queue_, {}, &Task::urgency);
    const Task task = std::move(*next);
    queue_.erase(next);
    lock.unlock();
    StatusOr<Compilation> result = Compile(task, worker, closing);
    lock.lock();

    const std::shared_ptr<Build> build = task.build.lock();
    if (build != nullptr) build->Finish(std::move(result));
    // An abandoned build's key may have been asked for again.
    if (in_hand_[task.key].lock() == build) in_hand_.erase(task.key);
    finished_.notify_all();
  }
}

StatusOr<Compilation> CompilePool::Compile(const Task& task, std::unique_ptr<Worker>& worker,
                                           const std::stop_token& closing) {
  const std::stop_source stop;
  const std::stop_callback on_closing(closing, [&] { stop.request_stop(); });
  const std::stop_callback on_unwanted(task.unwanted, [&] { stop.request_stop(); });
  if (stop.stop_requested()) return absl::CancelledError("cancelled");
  const Clock::time_point start = Clock::now();
  StatusOr<ipc::CompileOutput> output;
  for (int attempt = 1;; ++attempt) {
    output = Attempt(task.job, worker, stop.get_token());
    if (!absl::IsUnavailable(output.status()) && !absl::IsAborted(output.status())) break;
    worker = nullptr;
    if (attempt == kWorkerAttempts || !SleepFor(kPauseBetweenAttempts, stop.get_token())) break;
    spdlog::info("compiling {} again: {}", task.job.name(), MessageOf(output.status()));
  }
  GT_RETURN_IF_ERROR(output.status());
  spdlog::debug("compiled {} in {:.2f} s", task.job.name(), SecondsSince(start));

  Compilation compilation{.resources = output->resources(), .launch = output->launch()};
  if (output->has_rejection()) {
    compilation.failure = output->rejection();
  } else {
    compilation.binary.set_hash(Sha256(output->code()));
    compilation.binary.set_code(std::move(*output->mutable_code()));
  }
  if (output->rejected_here()) return compilation;
  if (const Status saved = store_.SaveCompilation(task.key, compilation); !saved.ok()) {
    spdlog::warn("cannot store a binary: {}", MessageOf(saved));
  }
  return compilation;
}

StatusOr<ipc::CompileOutput> CompilePool::Attempt(const ipc::CompileJob& job,
                                                  std::unique_ptr<Worker>& worker,
                                                  const std::stop_token& stop) const {
  if (worker == nullptr || !worker->IsUsable()) {
    StatusOr<std::unique_ptr<Worker>> started = Worker::Start({"compile"});
    if (!started.ok()) return absl::UnavailableError(started.status().message());
    worker = *std::move(started);
  }
  auto output = worker->Ask<ipc::CompileOutput>(job, stop, timeout_seconds_);
  if (const std::optional<Exit> exit = worker->exit()) {
    const std::string last_words = Excerpt(worker->LastWords());
    worker = nullptr;
    if (absl::IsCancelled(output.status())) return output;
    if (absl::IsDeadlineExceeded(output.status())) {
      return Failure("the compiler did not finish in {} s", timeout_seconds_);
    }
    output = CompilerDied(*exit, last_words);
  }
  // That must not be stored, as a higher limit may do. After its first line, a rejection quotes
  // the source.
  GT_RETURN_IF_ERROR(CheckMemory(
      output.ok() ? Split(output->rejection(), "\n").front() : MessageOf(output.status()),
      memory_bytes_));
  if (output.ok() || absl::IsAborted(output.status())) return output;
  return absl::UnavailableError(output.status().message());
}

}  // namespace gemmtune
