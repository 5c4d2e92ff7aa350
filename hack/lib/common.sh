# shellcheck shell=bash
# What every script here needs: messages, waiting, ports and the download cache.

hack=$(cd "${BASH_SOURCE[0]%/*}/.." && pwd)
cache=${SPARKWARDEN_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/sparkwarden}
[[ $cache == /* ]] || cache=$PWD/$cache

say() { printf '%s\n' "$*" >&2; }
die() { say "error: $*"; exit 1; }
have() { command -v "$1" >/dev/null; }

[[ $OSTYPE == linux* ]] || die "the scripts in hack/ need Linux"

# Prints the comment at the top of the running script and exits with the given status.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&$(($1 ? 2 : 1))
  exit "$1"
}

# use_tools NAME...: installs them if need be and puts them on PATH.
use_tools() {
  local folders
  folders=$("$hack/tools" "$@") || exit
  PATH=${folders:+$folders:}$PATH
}

# within SECONDS CMD...: repeats CMD until it succeeds. Fails once the time is up.
within() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS <= deadline)) || return 1
    sleep 0.1
  done
}

# Prints an unused TCP port. It lies below the kernel's ephemeral range, so that no outgoing connection takes it while
# its server restarts. Another server still may, so callers retry.
free_port() {
  local port
  while port=$((20000 + RANDOM % 12000)); do
    grep -qs ":$(printf %04X $port) " /proc/net/tcp /proc/net/tcp6 || break
  done
  echo "$port"
}

# cached NAME CMD...: unless $cache/NAME is complete, runs `CMD... $cache/NAME` to fill it.
# It is built in place, since conda writes the path into what it installs; the marker tells it from a torn one.
cached() {
  local folder=$cache/$1
  shift
  [[ ! -e $folder/.complete ]] || return 0
  mkdir -p "$cache"
  (
    flock -n 9 || { say "Waiting for another process to finish ${folder##*/}"; flock 9; }
    [[ ! -e $folder/.complete ]] || exit 0
    rm -rf "$folder"
    mkdir "$folder"
    "$@" "$folder" >&2 </dev/null
    touch "$folder/.complete"
  ) 9>"$folder.lock"
}

# Spark's scripts prefer JAVA_HOME to PATH, and it may name a Java that Spark cannot use.
use_java() {
  use_tools java
  export JAVA_HOME=${PATH%%/bin:*}
}

need_cargo() {
  have cargo || die "cargo is not on PATH; install Rust with rustup, or add ~/.cargo/bin to PATH"
}
