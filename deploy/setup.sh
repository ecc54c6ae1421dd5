# shellcheck shell=bash
# What the scripts that install and build share. They source it from the repository's root.

die() {
  echo "error: $*" >&2
  exit 1
}

# install_packages JOB...: installs those of the jobs' packages in packages.txt that are missing.
install_packages() {
  command -v apt-get >/dev/null ||
    die "this script needs Debian 12; elsewhere, install what deploy/packages.txt lists and use CMake"
  local job package missing=()
  while read -r job package; do
    [[ " $* " == *" $job "* ]] || continue
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null |
      grep -cx installed) -gt 0 ]] || missing+=("$package")
  done <deploy/packages.txt
  ((${#missing[@]} > 0)) || return 0

  local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
  if ((EUID != 0)); then
    command -v sudo >/dev/null ||
      die "run this as root first: apt-get update && apt-get install ${missing[*]}"
    apt=(sudo "${apt[@]}")
  fi
  echo "Installing ${missing[*]}" >&2
  "${apt[@]}" update </dev/null >&2
  "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" </dev/null >&2
}

# Prints how many compilers may run at once: one a core, as far as memory allows.
parallel_jobs() {
  local -r job_bytes=$((1500 << 20))
  local bytes container_bytes jobs
  bytes=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) << 10))
  container_bytes=$(grep -sx '[0-9]*' /sys/fs/cgroup/memory.max || echo "$bytes")
  jobs=$(((container_bytes < bytes ? container_bytes : bytes) / job_bytes))
  ((jobs <= $(nproc))) || jobs=$(nproc)
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs > 1 ? jobs : 1))}"
}

# build PRESET [OPTION...]: configures and builds. The options go to `cmake --build`.
build() {
  cmake --preset "$1" --log-level=WARNING >&2
  cmake --build --parallel "$(parallel_jobs)" --preset "$@" >&2
}
