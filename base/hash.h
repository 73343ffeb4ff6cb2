#pragma once

#include <string>
#include <string_view>

namespace gemmtune {

// The SHA-256 of `bytes`, as 64 lower-case hexadecimal digits.
std::string Sha256(std::string_view bytes);

}  // namespace gemmtune
