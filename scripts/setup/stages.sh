# Runs the steps of a script under headings, and times them.

stage_times=$(mktemp)
background=""
trap 'print_stage_times; stop_background' EXIT

# stage NAME COMMAND...
stage() {
  local TIMEFORMAT="%0R %0U %0S $1"
  printf '\n== %s\n' "$1"
  shift
  { time "$@" 2>&3 3>&-; } 3>&2 2>>"$stage_times"
}

# in_background COMMAND...: runs it on whatever the cores have to spare, until join_background.
in_background() {
  background_log=$(mktemp)
  set -m # For a process group of its own, which can be stopped whole.
  (
    renice 19 -p $BASHPID >/dev/null || true
    "$@"
  ) </dev/null >"$background_log" 2>&1 &
  background=$!
  set +m
}

# Waits for that command, shows what it printed, and returns its status.
join_background() {
  local status=0
  printf '\nWaiting for the stages that run in the background.\n'
  wait "$background" || status=$?
  background=""
  cat "$background_log"
  rm -f "$background_log"
  return $status
}

stop_background() {
  [[ -n $background ]] || return 0
  kill -- "-$background" 2>/dev/null || true
  rm -f "$background_log"
}

print_stage_times() {
  local status=$? wall user system name
  printf '\n%7s %7s  %s\n' "wall s" "CPU s" stage
  while read -r wall user system name; do
    printf '%7d %7d  %s\n' "$wall" $((user + system)) "$name"
  done <"$stage_times"
  rm -f "$stage_times"
  if ((status != 0)); then echo "FAILED, with status $status." >&2; fi
}

fail() {
  echo "$*" >&2
  exit 1
}
