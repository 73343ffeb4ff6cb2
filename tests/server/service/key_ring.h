// Tokens and certificates, in files that go at the end of the test.
#pragma once

#include <stdexcept>
#include <string>

#include "tests/support/programs.h"

namespace gemmtune {

class KeyRing {
 public:
  static std::string TokenOf(const std::string& role) { return "sesame-0123456789-" + role; }

  // It starts with a file of each role's name, for a client, and "tokens", for a server.
  KeyRing() {
    std::string lines = "# ROLE TOKEN NAME\n\n";
    for (const std::string role : {"lookup", "tune", "admin"}) {
      Write(role, TokenOf(role) + "\n");
      lines += fmt::format("{0} {1} {0}-team  # until further notice\n", role, TokenOf(role));
    }
    Write("tokens", lines);
  }

  std::string operator[](const std::string& name) const { return directory_.path() / name; }

  // Returns the file's path.
  std::string Write(const std::string& name, const std::string& text) const {
    if (!WriteFile((*this)[name], text).ok()) throw std::runtime_error("cannot write " + name);
    return (*this)[name];
  }

  // Makes NAME.pem and NAME.key: a new authority's, or those that `authority` issues for `host`.
  void Certify(const std::string& name, const std::string& authority = "",
               const std::string& host = "IP:127.0.0.1") const {
    CommandLine command = {"openssl", "req", "-x509", "-nodes", "-subj", "/CN=" + name};
    command.insert(command.end(), {"-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"});
    command.insert(command.end(), {"-out", (*this)[name + ".pem"]});
    command.insert(command.end(), {"-keyout", (*this)[name + ".key"]});
    if (!authority.empty()) {
      command.insert(command.end(), {"-CA", (*this)[authority + ".pem"]});
      command.insert(command.end(), {"-CAkey", (*this)[authority + ".key"]});
      command.insert(command.end(), {"-addext", "subjectAltName=" + host});
      command.insert(command.end(), {"-addext", "basicConstraints=CA:FALSE"});
    }
    const Finished finished = RunProgram(command).value();
    if (!finished.exit.ok()) throw std::runtime_error(finished.output);
  }

 private:
  TemporaryDirectory directory_ = Scratch();
};

}  // namespace gemmtune
