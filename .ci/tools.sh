# shellcheck shell=bash
# What the checks share. Source it from the repository root.

scratch=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; wait; rm -rf "$scratch"' EXIT

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# ensure_installed PROGRAM apt|conda|pip PACKAGE: installs PACKAGE unless PROGRAM is there already.
# Give a conda or pip package as NAME==VERSION, so that a new release cannot fail an old commit.
ensure_installed() {
    local home=$PWD/.tools/${3/==/-}
    PATH=$PATH:$home/bin
    command -v "$1" >/dev/null && return
    case $2 in
    apt) apt-get update -qq && apt-get install -qq -y --no-install-recommends "$3" >/dev/null ;;
    conda) micromamba create -q -y -p "$home" -c conda-forge "$3" ;;
    pip) python3 -m venv "$home" && "$home/bin/pip" install -q "$3" ;;
    esac
}

# Where this checkout's dependencies are already compiled.
get_build_directory() {
    cargo metadata --format-version 1 --no-deps | grep -oP '"build_directory":"\K[^"]+'
}

# print_cargo_config N: settings that reuse those dependencies for a copy of this crate. Cargo would
# treat the copy as the checkout and skip it, so N gives it a profile of its own.
print_cargo_config() {
    cat <<TOML
build.build-dir = "$(get_build_directory)"
profile.dev.package.fabric-latency-exporter = { codegen-units = $1, incremental = false }
TOML
}

# wait_until COMMAND...: tries it for up to a minute.
wait_until() {
    for _ in {1..300}; do
        "$@" && return
        sleep 0.2
    done
    fail "timed out on: $*"
}

# response_matches URL PATTERN
response_matches() {
    curl -sSf --noproxy '*' -o "$scratch/body" "$1" && grep -qE "$2" "$scratch/body"
}

# assert_demo_works LOG: the demo that writes LOG serves observations, its pages and what they load.
assert_demo_works() {
    local url link
    wait_until grep -q listening "$1"
    url=http://$(grep -oP -m1 'address=\K[0-9.:]+' "$1")
    wait_until response_matches "$url/metrics" '^fabric_pipeline_idle_share_ratio_count.* [1-9]'
    response_matches "$url/" '[Ss]imulated' || fail "the front page does not say that it is simulated"
    grep -oP '(href|src)="\K/[^"#]*' "$scratch/body" | sort -u >"$scratch/links"
    [[ -s $scratch/links ]] || fail "the front page links to nothing"
    while read -r link; do
        response_matches "$url$link" . || fail "$link is not served"
    done <"$scratch/links"
}
