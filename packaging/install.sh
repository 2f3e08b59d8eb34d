#!/bin/sh
# Installs the bundle beside this script for one user. `install.sh --remove` uninstalls it.
set -eu

target=${XDG_DATA_HOME:-$HOME/.local/share}/orchestrator
bin=$HOME/.local/bin
link=$bin/orchestrator
# shellcheck disable=SC2016 # The user's shell expands it.
path_line='export PATH="$HOME/.local/bin:$PATH" # Added by the Orchestrator installer'
fish_file=${XDG_CONFIG_HOME:-$HOME/.config}/fish/conf.d/orchestrator-path.fish

fail() {
    echo "error: $1" >&2
    exit 1
}

is_bundle_link() {
    [ "$(readlink "$link")" = "$target/orchestrator" ]
}

add_path_line() {
    if ! grep -qsxF "$path_line" "$1"; then
        [ ! -s "$1" ] || [ -z "$(tail -c 1 "$1")" ] || echo >>"$1"
        echo "$path_line" >>"$1"
    fi
    echo "$1 puts $bin on your PATH. Open a new terminal to use it."
}

add_to_path() {
    case :$PATH: in *:"$bin":*) return ;; esac
    case ${SHELL:-}:$(uname) in
    */fish:*)
        mkdir -p "$(dirname "$fish_file")"
        add_path_line "$fish_file"
        ;;
    */zsh:*) add_path_line "${ZDOTDIR:-$HOME}/.zshrc" ;;
    */bash:Linux) add_path_line "$HOME/.bashrc" ;;
    */bash:*) if [ -f "$HOME/.bash_profile" ]; then add_path_line "$HOME/.bash_profile"; else add_path_line "$HOME/.profile"; fi ;;
    *) add_path_line "$HOME/.profile" ;;
    esac
}

install_bundle() {
    bundle=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)
    [ -d "$bundle/_internal" ] || fail "There is no bundle in $bundle. Run the install.sh that is inside one."
    if { [ -e "$link" ] || [ -L "$link" ]; } && ! is_bundle_link; then
        fail "$link belongs to another install. Remove that first."
    fi
    mkdir -p "$bin" "$(dirname "$target")"
    staging=$(mktemp -d "$target.XXXXXX")
    trap 'rm -rf "$staging"' EXIT
    cp -RP "$bundle" "$staging/new"
    "$staging/new/orchestrator" --version || fail "This bundle does not run here, so nothing was changed."
    [ ! -e "$target" ] || mv "$target" "$staging/old"
    mv "$staging/new" "$target"
    ln -sf "$target/orchestrator" "$link"
    add_to_path
    echo "Installed. To remove it: $target/install.sh --remove"
}

remove_bundle() {
    if is_bundle_link; then rm "$link"; fi
    rm -rf "$target" "$fish_file"
    for file in "$HOME/.profile" "$HOME/.bash_profile" "$HOME/.bashrc" "${ZDOTDIR:-$HOME}/.zshrc"; do
        if grep -qsxF "$path_line" "$file"; then
            filtered=$(mktemp)
            grep -avxF "$path_line" "$file" >"$filtered" || [ $? = 1 ]
            cat "$filtered" >"$file" # In place, to preserve a symlink.
            rm "$filtered"
        fi
    done
    echo "Removed. Your settings and sessions are still in ~/.minillm."
}

[ ! -e "$target" ] || [ -d "$target/_internal" ] || fail "$target is not an Orchestrator bundle. Move it away first."
case $* in
"") install_bundle ;;
--remove) remove_bundle ;;
*) fail "Usage: install.sh [--remove]" ;;
esac
