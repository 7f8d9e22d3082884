# Sourced by the scripts beside it. What they build is kept, so a second run builds nothing.
set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/stepeval-local-ci
version=$(sed -n 's/.*"llama-cpp-python==\([0-9.]*\)".*/\1/p' pyproject.toml)
mkdir -p "$cache"

debian() {
  if [ "$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u)" != installed ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
  fi </dev/null >&2
}

# `once MAKER ARGS...` runs `MAKER FOLDER ARGS...` if it has not yet succeeded, and prints FOLDER.
# The folder is named after the arguments and the maker's own text, so changing either remakes it.
once() {
  local folder status
  folder=$cache/$1-$({ declare -f "$1"; echo "$@"; } | sha256sum | cut -c-12)
  exec 9>"$folder.log.lock"
  flock 9
  if [ ! -e "$folder/.done" ]; then
    echo "Making $folder" >&2
    rm -rf "$folder"
    # As a condition, the maker would run on past its errors.
    set +e
    (set -e; "$1" "$folder" "${@:2}") </dev/null >"$folder.log" 2>&1 9>&-
    status=$?
    set -e
    if ((status)); then tail -n 40 "$folder.log" >&2; return "$status"; fi
    touch "$folder/.done"
  fi
  echo "$folder"
}

conda_forge() {
  micromamba create -y -q --no-pyc -p "$1" --override-channels -c conda-forge "${@:2}"
}

pypi() {
  python3 -m venv "$1"
  "$1/bin/pip" install -q "${@:2}"
}

bindings_source() {
  pypi "$1/pip" pip scikit-build-core
  "$1/pip/bin/pip" download -q --no-deps --no-build-isolation --no-binary llama-cpp-python \
    -d "$1" "llama-cpp-python==$2"
  tar -xf "$1"/*.tar.gz -C "$1" --strip-components 1
  rm -r "$1/pip" "$1"/*.tar.gz
}

# `llama_cpp FOLDER VERSION TARGET CMAKE_ARGS...` leaves the libraries in FOLDER/bin.
llama_cpp() {
  local source
  source=$(once bindings_source "$2")
  # C has the quantizers. Below -O2, GCC would not fuse their arithmetic as it does for users.
  cmake -S "$source/vendor/llama.cpp" -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG" -DCMAKE_CXX_FLAGS_RELEASE="-O1 -DNDEBUG" \
    -DBUILD_SHARED_LIBS=ON -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON -DCMAKE_INSTALL_RPATH='$ORIGIN' \
    -DGGML_NATIVE=OFF -DGGML_OPENMP=OFF -DGGML_CCACHE=OFF -DLLAMA_BUILD_COMMON=OFF "${@:4}"
  nice -n 19 cmake --build "$1" --target "$3" -j "$(nproc)"
}

# `bindings_wheel FOLDER PLATFORM_TAG LIBRARIES...`. The bindings' own build would compile twice as
# much, for libraries that this project never loads.
bindings_wheel() {
  local source tools info=$1/tree/llama_cpp_python-$version.dist-info
  source=$(once bindings_source "$version")
  tools=$(once pypi uv wheel)
  mkdir -p "$info/licenses" "$1/tree/llama_cpp/lib"
  cp -r "$source/llama_cpp" "$1/tree"
  cp "${@:3}" "$1/tree/llama_cpp/lib"
  cp "$source/PKG-INFO" "$info/METADATA"
  cp "$source/LICENSE.md" "$info/licenses"
  printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-%s\n' "$2" >"$info/WHEEL"
  "$tools/bin/wheel" pack -d "$1" "$1/tree"
  rm -r "$1/tree"
}

# Unlike pip, uv weighs markers for the platform that it installs for.
uv_install() {
  local tools
  tools=$(once pypi uv wheel)
  "$tools/bin/uv" pip install --system-certs "$@"
}

# An editable install is good for one checkout, until its pyproject.toml changes.
checkout=$(sha256sum "$PWD/pyproject.toml")
