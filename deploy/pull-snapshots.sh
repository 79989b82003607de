#!/bin/sh
# Keep a snapshots folder current with another, sending only what has changed.
#   pull-snapshots.sh HOST:/var/lib/glove-stream/snapshots FOLDER [RSYNC OPTIONS]
# A version gets its name, and becomes latest, only once it is whole. A kill does no harm.
set -eu
from=$1
mkdir -p "$2"
to=$(realpath "$2")
shift 2
exec 9>"$to/.lock"
flock -n 9 || { echo "another pull into $to is still running" >&2; exit 1; }
set -- --timeout=300 "$@"

work=$to/.incoming
rm -rf "$work"
mkdir "$work"
rsync --links "$@" "$from/latest" "$work/link"
version=$(basename "$(readlink "$work/link")")
rsync "$@" "$from/$version/manifest.json" "$work/manifest.json"

if ! cmp -s "$work/manifest.json" "$to/$version/manifest.json" ||
    ! glove-stream verify --snapshot "$to/$version" >/dev/null 2>&1; then
    # Two versions' files may agree in size and time, so each is compared by its blocks.
    [ ! -d "$to/latest" ] || set -- --copy-dest="$(realpath "$to/latest")" "$@"
    rsync --recursive --ignore-times --no-whole-file --block-size=1024 --fsync "$@" \
        "$from/$version/" "$work/version/"
    glove-stream verify --snapshot "$work/version" >/dev/null
    [ ! -e "$to/$version" ] || mv "$to/$version" "$work/namesake"
    mv "$work/version" "$to/$version"
fi
ln -s "$version" "$work/latest"
mv -T "$work/latest" "$to/latest"

# The three newest stay, and latest. Each other is moved first, so that no reader finds half of it.
for old in $(cd "$to" && ls -d v[0-9]* | head -n -3); do
    [ "$old" = "$version" ] || mv "$to/$old" "$work/"
done
rm -rf "$work"
