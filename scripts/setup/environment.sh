# Finds or fetches what a build needs, and builds Sapwood into .venv. Source it from the top of the
# checkout. It writes to .venv, build and the cache: .cache, unless SAPWOOD_CACHE_DIR names another.

SAPWOOD_CACHE_DIR=$(realpath -m "${SAPWOOD_CACHE_DIR:-.cache}")
export SAPWOOD_CACHE_DIR
export PIP_DISABLE_PIP_VERSION_CHECK=1
cores=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}

source scripts/setup/stages.sh
source scripts/setup/fetch.sh

in_ci() { [[ ${CI:-} == true ]]; }
has_nvidia_gpu() { [[ $(nvidia-smi -L 2>/dev/null) == GPU* ]]; }

# The releases of XGBoost that the plugin is built with, oldest first.
pinned_versions() { sed -n 's/^sapwood_series(\([0-9.]*\).*/\1/p' cmake/Versions.cmake; }

# at_least WANTED FOUND: compares version numbers.
at_least() { printf '%s\n' "$1" "$2" | sort --version-sort --check=quiet; }

use_python() {
  if ! .venv/bin/python -m pip --version >/dev/null 2>&1; then
    local python found=""
    for python in python3.12 "${PYENV_ROOT:-$HOME/.pyenv}"/versions/3.12*/bin/python3.12; do
      # Debian's Python may lack ensurepip, and a pyenv shim may stand for nothing.
      if "$python" -c 'import ctypes, ensurepip, ssl' 2>/dev/null; then
        found=$python
        break
      fi
    done
    if [[ -z $found ]]; then
      from_conda_forge python python=3.12
      found=$tools/python/bin/python3.12
    fi
    "$found" -m venv --clear .venv
  fi
  export VIRTUAL_ENV=$PWD/.venv PATH=$PWD/.venv/bin:$PATH
  # Packages are installed without bytecode, so that only the modules in use get compiled.
  unset PYTHONHOME PYTHONPATH PYTHONDONTWRITEBYTECODE
  python -m pip install --quiet 'pip>=25.1'
}

# use_groups GROUP...: installs dependency groups of pyproject.toml.
use_groups() {
  echo "Installing Python packages for: $*"
  python -m pip install --quiet --no-compile "${@/#/--group=}"
}

use_compiler() {
  local program='#include <charconv>
    #include <omp.h>
    int main() { return omp_get_thread_num(); }'
  if has "${CC:-cc}" &&
    "${CXX:-c++}" -std=c++17 -fopenmp -x c++ -o /dev/null - <<<"$program" 2>/dev/null; then
    return
  fi
  # An old GCC, because Python may load the system's libstdc++ before ours.
  from_conda_forge gcc gcc=12 gxx=12 binutils
  export PATH=$tools/gcc/bin:$PATH CC=$tools/gcc/bin/gcc CXX=$tools/gcc/bin/g++
}

# Sets cuda_version, and fetched_cuda if the machine's own toolkit will not do.
use_nvcc() {
  local nvcc=${CUDACXX:-$(command -v nvcc || echo "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc")}
  cuda_version=$("$nvcc" --version 2>/dev/null | sed -n 's/.*release \([0-9.]*\),.*/\1/p') || true
  if at_least 12.9 "${cuda_version:-0}"; then return; fi
  if ! has_nvidia_gpu && ! in_ci; then
    cuda_version=""
    return
  fi
  cuda_version=13.0
  if has_nvidia_gpu; then
    local gpu
    gpu=$(nvidia-smi --id=0 --query-gpu=driver_version,compute_cap --format=csv,noheader)
    if ! at_least 580 "${gpu%,*}" || ! at_least 7.5 "${gpu#*, }"; then cuda_version=12.9; fi
  fi
  from_conda_forge cuda "cuda-version=$cuda_version" cuda-nvcc-impl cuda-cudart-dev \
    cuda-cudart-static cuda-cccl
  export CUDACXX=$tools/cuda/bin/nvcc
  fetched_cuda=1
}

use_googletest() {
  if "${CXX:-c++}" -x c++ -o /dev/null - -lgtest <<<'#include <gtest/gtest.h>
    int main() {}' 2>/dev/null; then
    return
  fi
  # Later builds need a newer libstdc++ than many systems have.
  from_conda_forge googletest gtest=1.14 gmock=1.14
  export GTest_ROOT=$tools/googletest
}

# For Spark.
use_java() {
  local version
  version=$(java -version 2>&1 | sed -n '1s/.*version "\([0-9]*\).*/\1/p') || true
  if [[ $version == 17 || $version == 21 ]]; then return; fi
  from_conda_forge java openjdk=17
  export JAVA_HOME=$tools/java/lib/jvm
}

# For XGBoost's own check of its plots.
use_graphviz() {
  if has dot; then return; fi
  from_conda_forge graphviz graphviz
  ln -sf "$tools/graphviz/bin/dot" .venv/bin/
}

# The tests build the same sources several times over.
use_ccache() {
  if ! has ccache; then
    from_conda_forge ccache ccache
    ln -sf "$tools/ccache/bin/ccache" .venv/bin/
  fi
  export CCACHE_DIR=${CCACHE_DIR:-$SAPWOOD_CACHE_DIR/ccache} CCACHE_BASEDIR=$PWD
  export CMAKE_CXX_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
}

# The other builds of XGBoost that users have, and its older versions, each in a folder of its own.
use_hosts() {
  export _SAPWOOD_TEST_HOSTS=$tools/hosts
  local name
  for name in xgboost xgboost-cpu xgboost-cu12; do from_pypi "hosts/$name" "$name~=3.4.1"; done
  for name in 3.2 3.3; do from_pypi "hosts/$name" "xgboost~=$name.0"; done
  from_conda_forge hosts/oldest-python python=3.10 numpy scipy tqdm
  from_conda_forge hosts/newest-python 'python>=3.14' numpy scipy tqdm
  from_conda_forge hosts/conda-forge python=3.12 'py-xgboost=3.4.*=cpu*'
}

# set_up GROUP...: all that a build without CUDA needs, and those dependency groups.
set_up() {
  use_python
  use_groups build "$@"
  use_compiler
}

# install_sapwood DEFINE...: builds in build/main, which is kept, and installs into .venv.
install_sapwood() {
  local defines=("$@" "SAPWOOD_CUDA=$([[ -n ${cuda_version:-} ]] && echo ON || echo OFF)")
  python -m pip install --verbose --no-build-isolation . --config-settings=build-dir=build/main \
    "${defines[@]/#/--config-settings=cmake.define.}" 2>&1 |
    grep --line-buffered -v '^Requirement already satisfied'
}
