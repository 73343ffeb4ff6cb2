// Goes before a user's source, to hold its entry against the manifest's `args`. What is used after
// that source starts with `gemmtune_`, as its macros may have any other name.
#pragma once

namespace gemmtune_signature {

// 'p' for a pointer, '8' and '4' for integers of so many bytes, and '?' for anything else.
template <typename T>
constexpr char Kind() {
  if constexpr (requires(T value) { static_cast<const volatile void*>(value); }) {
    return 'p';
  } else if constexpr (requires(T value) { value % 2; }) {
    return '0' + sizeof(T);
  } else {
    return '?';
  }
}

template <typename... Parameters>
struct Signature {
  static constexpr int gemmtune_count = sizeof...(Parameters);
  static constexpr char gemmtune_kinds[65] = {Kind<Parameters>()...};
};

template <typename Result, typename... Parameters>
Signature<Parameters...> gemmtune_of(Result (*)(Parameters...));

// One of a CPU launch's packed arguments. It turns into the type of the parameter that it meets.
struct gemmtune_argument {
  long long bits;

  template <typename T>
  operator T() const {
    return (T)bits;
  }
};

}  // namespace gemmtune_signature
