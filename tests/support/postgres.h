// The distribution's PostgreSQL as a real process. Where it cannot be started, this throws, which
// fails the test.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tests/support/programs.h"

namespace gemmtune {

// A new cluster on a free loopback port. It takes connections once it is constructed, and ends when
// this goes or the process dies. Under root, it runs as the user `postgres`.
class TestPostgres {
 public:
  static constexpr const char* kPassword = "sesame-4711";

  TestPostgres();
  TestPostgres(const TestPostgres&) = delete;
  TestPostgres& operator=(const TestPostgres&) = delete;
  ~TestPostgres() { Crash(); }

  // It names an empty database, and holds the password.
  std::string url() const;

  // Runs statements with psql, and returns the rows, a line each.
  std::string Run(const std::string& sql) const;

  // Ends it without a checkpoint, so that it must recover.
  void Crash();
  // It keeps the same port and files.
  void Start();

  // Stops its processes where they are, so that it neither answers nor hangs up.
  void Freeze();
  void Thaw();

 private:
  TemporaryDirectory directory_ = Scratch();
  int port_ = 0;
  std::unique_ptr<Program> program_;
  std::vector<pid_t> frozen_;
};

}  // namespace gemmtune
