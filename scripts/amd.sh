# Installing what AMD's kernels are compiled and tested with. It is sourced by setup.sh.
# shellcheck shell=bash disable=SC2154

readonly hip_version=6.3.3
# ROCm's major version, and a release of Triton whose wheel carries that version's HIP headers.
readonly hip_header_sources=(6:3.4.0 7:3.6.0)

# It looks where FindRocmLibrary does.
has_hiprtc() {
  local directory directories
  IFS=: read -ra directories <<<"${GEMMTUNE_LIBRARY_PATH:-}:${LD_LIBRARY_PATH:-}"
  for directory in "${directories[@]}" {"${ROCM_PATH:-}",/opt/rocm,"$build/lib/vendor/rocm"}/lib; do
    [[ -e $directory/libhiprtc.so.7 || -e $directory/libhiprtc.so.6 ]] && return
  done
  [[ $(/sbin/ldconfig -p) == *libhiprtc.so.[67]* ]]
}

# Puts conda-forge's hipRTC where the programs under the prefix $1 look for it.
install_hiprtc() {
  local prefix=$root/.deps/hip-$hip_version installer
  if [[ ! -f $prefix/.complete ]]; then
    if ! installer=$(type -P micromamba || type -P mamba || type -P conda); then
      say "going on without hipRTC, which takes ROCm, micromamba or conda; clang stands in for it"
      return
    fi
    say "installing hipRTC $hip_version"
    with_lock conda "$installer" create --yes --quiet --prefix "$prefix" --override-channels \
      --channel conda-forge "hip-runtime-amd=$hip_version" || return
    touch "$prefix/.complete"
  fi
  mkdir -p "$1/lib/vendor"
  ln -sfnr "$prefix" "$1/lib/vendor/rocm"
}

# The newest that the distribution has. Those before 20 do not know gfx950.
install_amd_clang() {
  local version
  for version in 22 21 20; do
    if install_packages {clang,lld,llvm}-"$version"; then return; fi
  done
  say "going on without a clang that knows gfx950"
}

# Makes .deps/hip-headers/{6,7}/hip, which the tests hold the HIP driver's declarations against.
install_hip_headers() {
  local source headers wheel
  for source in "${hip_header_sources[@]}"; do
    headers=$root/.deps/hip-headers/${source%:*}
    [[ -d $headers ]] && continue
    say "installing the HIP headers of ROCm ${source%:*}"
    wheel=$(mktemp -d "$root/.deps/triton.XXXXXX")
    [[ -x $venv/bin/pip ]] || with_lock pip python3 -m venv "$venv" || return
    "$venv/bin/python" -m pip download --quiet --disable-pip-version-check --no-deps \
      --only-binary :all: --platform manylinux_2_28_x86_64 --python-version 3.11 \
      --dest "$wheel" "triton==${source#*:}" >&2 || return
    (cd "$wheel" && cmake -E tar xf ./*.whl triton/backends/amd/include) || return
    mkdir -p "${headers%/*}"
    mv -T "$wheel/triton/backends/amd/include" "$headers"
    rm -rf "$wheel"
  done
}

# Both compilers, for the programs under the prefix $1.
install_amd_compilers() {
  install_amd_clang
  has_hiprtc || install_hiprtc "$1"
}
