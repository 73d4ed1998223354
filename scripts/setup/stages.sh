# Runs the steps of a script under headings, and times them.

stage_times=$(mktemp)
trap 'print_stage_times' EXIT

# stage NAME COMMAND...
stage() {
  local TIMEFORMAT="%0R %0U %0S $1"
  printf '\n== %s\n' "$1"
  shift
  { time "$@" 2>&3 3>&-; } 3>&2 2>>"$stage_times"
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
