# shellcheck shell=bash
# Source this from bash. It puts the toolchain on PATH, and first installs what is missing.
# Slow tools go in the user's cache folder, by version, so that every clone shares them.

RUNWARDEN_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
RUNWARDEN_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/runwarden

has() { command -v "$1" >/dev/null 2>&1; }

say() { printf '==> %s\n' "$*" >&2; }

missing() {
  printf 'error: %s\n' "$*" >&2
  return 1
}

# conda_tool FOLDER PACKAGE PROGRAM: installs PACKAGE if PROGRAM is missing, and puts it on PATH.
conda_tool() {
  local prefix=$RUNWARDEN_CACHE/$1
  if [[ ! -x $prefix/bin/$3 ]]; then
    has micromamba || return 1
    say "Installing $2"
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$2" >&2 || return 1
  fi
  PATH=$prefix/bin:$PATH
}

# cargo_tool PROGRAM CRATE VERSION: compiles PROGRAM if it is missing, and puts it on PATH.
cargo_tool() {
  local prefix=$RUNWARDEN_CACHE/$1-$3
  if [[ ! -x $prefix/bin/$1 ]]; then
    say "Compiling $1 $3 (a minute or two, once)"
    # These tools do little work, so optimising them costs far more time than it ever saves.
    # Debug checks and unwinding are left out for the same reason: they are more code to compile.
    # The tools share a build folder because they have many dependencies in common.
    CARGO_PROFILE_DEV_DEBUG=false CARGO_PROFILE_DEV_DEBUG_ASSERTIONS=false CARGO_PROFILE_DEV_PANIC=abort \
      CARGO_PROFILE_DEV_OVERFLOW_CHECKS=false CARGO_PROFILE_DEV_CODEGEN_UNITS=4 CARGO_INCREMENTAL=0 \
      cargo install --debug --locked --root "$prefix" \
      --target-dir "$RUNWARDEN_CACHE/tools-build" --bin "$1" "$2@$3" >&2 || return 1
  fi
  PATH=$prefix/bin:$PATH
}

debian_tool() {
  local as_root=(env DEBIAN_FRONTEND=noninteractive)
  has apt-get || return 1
  [[ $EUID == 0 ]] || as_root=(sudo "${as_root[@]}")
  say "Installing $1"
  "${as_root[@]}" apt-get update -qq >&2 &&
    "${as_root[@]}" apt-get install -qq --no-install-recommends "$1" >/dev/null
}

need_node() {
  local new_enough='const [major, minor] = process.versions.node.split(".").map(Number);
    process.exit(major >= 24 || (major === 22 && minor >= 19) ? 0 : 1)'
  { has node && node -e "$new_enough"; } ||
    conda_tool node-24 nodejs=24 node ||
    missing "Node.js 22.19 or later is needed. Install it (or micromamba, to have it installed)."
}

need_node_modules() (
  cd "$RUNWARDEN_ROOT" || return 1
  local matches_lock='for (const [path, locked] of Object.entries(require("./package-lock.json").packages)) {
    if (path && !locked.optional && !locked.link && require("./" + path + "/package.json").version !== locked.version) {
      process.exit(1);
    }
  }'
  if [[ ! -d node_modules ]]; then
    say "Installing npm packages"
    npm ci --no-audit --no-fund >&2
  elif ! node --input-type=commonjs -e "$matches_lock" 2>/dev/null; then
    say "Updating npm packages"
    npm install --no-audit --no-fund >&2
  fi
)

need_rust() {
  has cargo || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
  has cargo || missing "Rust is needed. Install it with rustup: https://rustup.rs"
}

need_wasm_target() {
  if [[ ! -d $(rustc --print sysroot)/lib/rustlib/wasm32-unknown-unknown ]]; then
    say "Installing Rust's WebAssembly target"
    rustup target add wasm32-unknown-unknown >&2
  fi
}

need_downloads() { need_node && need_node_modules && need_wasm_target; }

fetch_crates() {
  cargo fetch --quiet --manifest-path "$RUNWARDEN_ROOT/Cargo.toml" \
    --target wasm32-unknown-unknown --target "$(rustc --print host-tuple)"
}

# wasm-bindgen joins the wasm to JavaScript, and worker-build wraps the result as a Worker.
need_worker_tools() {
  cargo_tool worker-build worker-build 0.8.7 && cargo_tool wasm-bindgen wasm-bindgen-cli 0.2.129
}

# On a new machine, downloads run while the tools compile. This happens in a subshell, so the
# caller still has to put the results on its own PATH.
install_side_by_side() (
  say "First use: installing the toolchain in $RUNWARDEN_CACHE"
  need_downloads && fetch_crates &
  local downloads=$! status=0
  need_worker_tools || status=1
  wait "$downloads" && return "$status"
)

# Only the tests and the benchmark call the next three functions.
need_rust_linters() {
  { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 ||
    rustup component add rustfmt clippy >&2
}

need_shellcheck() {
  has shellcheck || conda_tool shellcheck shellcheck shellcheck || debian_tool shellcheck ||
    missing "ShellCheck is needed. Install it and put it on PATH."
}

need_chromium() {
  has chromium || debian_tool chromium ||
    missing "Chromium is needed for the dashboard's tests. Install it and put it on PATH."
}

need_rust || return 1
[[ -d $RUNWARDEN_CACHE ]] || install_side_by_side || return 1
need_downloads && need_worker_tools || return 1

export PATH=$RUNWARDEN_ROOT/node_modules/.bin:$PATH

# Without these, worker-build downloads its own copies.
WASM_BINDGEN_BIN=$(command -v wasm-bindgen)
export WASM_BINDGEN_BIN
export WASM_OPT_BIN=$RUNWARDEN_ROOT/node_modules/.bin/wasm-opt
export ESBUILD_BIN=$RUNWARDEN_ROOT/node_modules/.bin/esbuild

export WRANGLER_SEND_METRICS=false WRANGLER_SEND_ERROR_REPORTS=false WRANGLER_HIDE_BANNER=true
export CLOUDFLARE_CF_FETCH_ENABLED=false
