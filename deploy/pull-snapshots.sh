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

# Two versions' files may agree in size and time, so each is compared by its blocks.
fetch() {
	rsync --recursive --ignore-times --no-whole-file --block-size=1024 --fsync \
		--copy-dest="$basis" "$@" "$from/$version/" "$work/version/" &&
		glove-stream verify --snapshot "$work/version" >/dev/null
}

# A file of documents is named by its checksum, so one that is here already is shared, not sent.
share_documents() {
	mkdir -p "$work/version"
	mkdir -m 750 "$work/version/documents"
	rsync "$@" "$from/$version/documents/manifest.json" "$work/listed" 2>/dev/null || return 1
	for file in "$to"/latest/documents/*.bin; do
		name=$(basename "$file" .bin)
		if grep -qF "\"$name" "$work/listed" && ln "$file" "$work/version/documents/"; then
			echo "/documents/$name.bin"
		fi
	done >"$work/shared"
}

if ! cmp -s "$work/manifest.json" "$to/$version/manifest.json" ||
	! glove-stream verify --snapshot "$to/$version" >/dev/null 2>&1; then
	basis=$(realpath "$to/latest")
	[ -d "$basis" ] || basis=$work
	if ! { [ -d "$to/latest/documents" ] && share_documents "$@" &&
		fetch --exclude-from="$work/shared" "$@" 2>/dev/null; }; then
		rm -rf "$work/version"
		fetch "$@"
	fi
	[ ! -e "$to/$version" ] || mv "$to/$version" "$work/namesake"
	mv "$work/version" "$to/$version"
fi
ln -s "$version" "$work/latest"
mv -T "$work/latest" "$to/latest"

# The three newest stay, and latest. Each other is moved first, so that no reader finds half of it.
for old in $(cd "$to" && ls -d v[0-9]* | head -n -3); do
    [ "$old" = "$version" ] || mv "$to/$old" "$work/"
done

# A version from before a forget keeps its documents only while the source's does.
if ls -d "$to"/v[0-9]*/documents >/dev/null 2>&1; then
	rsync --recursive --include=/releases.json --include='/v*/' --include='/v*/documents/' \
		--exclude='*' "$@" "$from/" "$work/source/"
	before_forget=$(grep -o '"last_before_forget":[0-9]*' "$work/source/releases.json" | cut -d: -f2)
	for old in $(cd "$to" && ls -d v[0-9]*); do
		if [ "${old#v}" -le "${before_forget:-0}" ] && [ -d "$to/$old/documents" ] &&
			[ ! -d "$work/source/$old/documents" ]; then
			touch "$to/$old/documents-detached"
			sync "$to/$old"
			mv "$to/$old/documents" "$work/$old.documents"
		fi
	done
fi
rm -rf "$work"
