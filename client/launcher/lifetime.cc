#include "client/launcher/lifetime.h"

#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <set>
#include <utility>

namespace gemmtune {
namespace {

std::atomic<bool> lost_threads = false;

struct Hooks {
  std::mutex mutex;
  std::set<ExitHook*> alive;
};

Hooks& AllHooks() {
  static Hooks& hooks = *new Hooks;
  return hooks;
}

}  // namespace

void NoteBackgroundWork() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { lost_threads = true; }); });
}

bool LostThreadsToFork() { return lost_threads.load(std::memory_order_relaxed); }

ExitHook::ExitHook(std::function<void()> function) : function_(std::move(function)) {
  static std::once_flag once;
  std::call_once(once, [] { std::atexit(RunAll); });
  const std::lock_guard lock(AllHooks().mutex);
  AllHooks().alive.insert(this);
}

ExitHook::~ExitHook() {
  const std::lock_guard lock(AllHooks().mutex);
  AllHooks().alive.erase(this);
}

void ExitHook::RunAll() {
  if (LostThreadsToFork()) return;
  const std::lock_guard lock(AllHooks().mutex);
  for (const ExitHook* hook : AllHooks().alive) hook->function_();
}

}  // namespace gemmtune
