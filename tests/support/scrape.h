// A server's metrics, as Prometheus gets them.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <map>
#include <stdexcept>
#include <string>

#include "base/text.h"
#include "tests/support/programs.h"

namespace gemmtune {

inline CommandLine WithMetrics() { return {"--metrics", "127.0.0.1:0"}; }

// The server must have been started WithMetrics().
inline int MetricsPort(TestServer& server) {
  constexpr std::string_view kAnnouncement = "serving metrics on http://127.0.0.1:";
  const std::string log = server.program().err();
  const size_t at = log.find(kAnnouncement);
  if (at == std::string::npos) throw std::runtime_error("the server has no metrics: " + log);
  return std::stoi(log.substr(at + kAnnouncement.size()));
}

// Each value by its name and labels: `gemmtune_sweeps_total{outcome="stored"}`.
inline std::map<std::string, double> Scrape(TestServer& server) {
  const Descriptor link(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET,
                      .sin_port = htons(MetricsPort(server)),
                      .sin_addr = {htonl(INADDR_LOOPBACK)}};
  if (connect(link.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0 ||
      !WriteAll(link, "GET /metrics HTTP/1.0\r\n\r\n").ok()) {
    throw std::runtime_error("cannot ask for the metrics");
  }
  const std::string response = ReadToEnd(link).value();
  std::map<std::string, double> values;
  for (const std::string& line : Split(response.substr(response.find("\r\n\r\n")), "\n")) {
    if (line.empty() || line.starts_with('#')) continue;
    const size_t space = line.rfind(' ');
    values[line.substr(0, space)] = std::stod(line.substr(space));
  }
  return values;
}

}  // namespace gemmtune
