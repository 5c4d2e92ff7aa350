# shellcheck shell=bash
# Starts, awaits and stops the supervisor's children. The working directory is the cluster's folder.

declare -A daemons=()

# start_daemon NAME CMD...: the kernel kills it if the supervisor dies without doing so.
start_daemon() {
  setpriv --pdeathsig KILL "${@:2}" &>>"logs/$1.log" &
  daemons[$1]=$!
}

running() { kill -0 "${daemons[$1]}" 2>/dev/null; }

# stop_daemons NAME...: their state is thrown away, so there is nothing to gain from a graceful stop.
stop_daemons() {
  local name
  for name; do
    if running "$name"; then kill -KILL "${daemons[$name]}" || true; fi
    wait "${daemons[$name]}" || true
    unset "daemons[$name]"
  done 2>/dev/null
}

# blame NAME PROBLEM
blame() {
  say "error: $1 $2. Its log ends:"
  tail -n 15 "logs/$1.log" | cut -c 1-400 | sed 's/^/  /' >&2
  exit 1
}

check_daemons_then() {
  local name
  for name in "${!daemons[@]}"; do running "$name" || blame "$name" exited; done
  "$@" &>logs/probe.log
}

# await_daemon NAME CMD...: waits for CMD, which shows that NAME works, to succeed.
await_daemon() {
  within 180 check_daemons_then "${@:2}" ||
    blame "$1" "is not ready after 180 s ('${*:2}' says: $(tail -n 3 logs/probe.log))"
}
