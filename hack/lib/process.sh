# shellcheck shell=bash
# Names a process by its id and start time, so that a reused id is never mistaken for it.

# identify PID: prints "PID START". Fails if the process has ended, even if nobody has reaped it yet.
identify() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
  read -ra fields <<<"${stat##*) }"
  # A process whose first thread is a zombie lives on while it has others.
  [[ ${fields[0]} != [ZX] || ${fields[17]} -gt 1 ]] && echo "$1 ${fields[19]}"
}

# alive 'PID START'
alive() { [[ -n $1 && $(identify "${1% *}") == "$1" ]]; }
ended() { ! alive "$1"; }

# signal NAME 'PID START'
signal() { ended "$2" || kill -s "$1" "${2% *}" 2>/dev/null || true; }
