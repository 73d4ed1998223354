# Unpacks packages into the cache. Nothing here needs root or changes the system.

tools=$SAPWOOD_CACHE_DIR/tools

has() { command -v "$1" >/dev/null; }

# from_debian NAME PACKAGE...: unpacks the packages, without their dependencies, in $tools/NAME.
from_debian() {
  local prefix=$tools/$1 archive
  shift
  [[ $(cat "$prefix/.packages" 2>/dev/null) != "$*" ]] || return 0
  rm -rf "$prefix"
  mkdir -p "$prefix/apt/lists/partial"
  local options=(-qq -o "Dir::State::Lists=$prefix/apt/lists" -o "Dir::Cache=$prefix/apt"
    -o "APT::Sandbox::User=$(id -un)")
  # The system's hooks would clean the system's cache.
  printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$prefix/apt/conf"
  apt-get -c "$prefix/apt/conf" "${options[@]}" update || return
  (cd "$prefix/apt" && apt-get "${options[@]}" download "$@") || return
  for archive in "$prefix"/apt/*.deb; do dpkg -x "$archive" "$prefix" || return; done
  rm -rf "$prefix/apt"
  echo "$*" >"$prefix/.packages"
}

# from_pypi NAME REQUIREMENT: unpacks the package, without its dependencies, in $tools/NAME.
from_pypi() {
  local prefix=$tools/$1
  [[ $(cat "$prefix/.packages" 2>/dev/null) != "$2" ]] || return 0
  rm -rf "$prefix"
  python -m pip install --quiet --no-compile --no-deps --target "$prefix" "$2"
  echo "$2" >"$prefix/.packages"
}

# A conda client, for machines that have none. Any recent Python runs it.
install_rattler() {
  [[ ! -d $tools/rattler/rattler ]] || return 0
  has python3 || fail "Found none of python3, micromamba and conda. Install one and run this again."
  local pip=(python3 -m pip)
  if ! "${pip[@]}" --version >/dev/null 2>&1; then
    has apt-get || fail "python3 has no pip. Install pip, micromamba or conda and run this again."
    from_debian pip python3-pip-whl
    pip=(python3 "$(echo "$tools"/pip/usr/share/python-wheels/pip-*.whl)/pip")
  fi
  "${pip[@]}" install --quiet --target "$tools/rattler" py-rattler
}

# from_conda_forge NAME SPEC...: installs the packages in $tools/NAME.
from_conda_forge() {
  local prefix=$tools/$1 client
  shift
  [[ $(cat "$prefix/.packages" 2>/dev/null) != "$*" ]] || return 0
  echo "Fetching from conda-forge into $prefix: $*"
  rm -rf "$prefix"
  if client=$(command -v micromamba || command -v conda); then
    CONDA_PKGS_DIRS=$tools/packages "$client" create --quiet --yes --prefix "$prefix" \
      --override-channels --channel conda-forge "$@"
  else
    install_rattler
    PYTHONPATH=$tools/rattler python3 scripts/setup/conda_forge.py "$tools/packages" "$prefix" "$@"
  fi
  echo "$*" >"$prefix/.packages"
}
