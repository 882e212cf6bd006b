# shellcheck shell=bash
# For scripts that keep other people's packages in the user's cache. They define die MESSAGE.

# install_once FOLDER COMMAND...: the command fills the folder, unless an earlier one got to its end.
install_once() {
  mkdir -p "$(dirname "$1")"
  (
    flock 9
    [[ ! -e $1/installed ]] || exit 0
    echo "installing $1"
    rm -rf "$1"
    "${@:2}"
    touch "$1/installed"
  ) 9>"$1.lock" >&2
}

# from_debian FOLDER ARCHIVE RELEASE[:ARCHITECTURE] APT-ARGUMENT...: unpacks what that downloads, from this system's
# mirror. Apt works in a state of its own, since installing Mesa would replace the libclc that the system's clang needs.
from_debian() {
  local state=$1/apt kind=deb mirror file
  [[ $4 != source ]] || kind=deb-src
  command -v apt-get >/dev/null || die "${*: -1} comes from Debian, and this system has no apt"
  # shellcheck disable=SC2016
  mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep "/$2/$" | tail -n 1) ||
    die "apt knows no mirror of $2"
  mkdir -p "$state"/{lists,archives}/partial
  touch "$state/status" # beside which apt keeps its lock
  echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror ${3%:*} main" >"$state/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State=$state" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state"
    -o "APT::Sandbox::User=$(id -un)")
  [[ $3 != *:* ]] || apt+=(-o "APT::Architecture=${3#*:}" -o "APT::Architectures=${3#*:}")
  "${apt[@]}" update
  (cd "$state/archives" && "${apt[@]}" "${@:4}")
  if [[ $kind == deb ]]; then
    for file in "$state"/archives/*.deb; do dpkg-deb --extract "$file" "$1"; done
  else
    tar --extract --strip-components 1 --directory "$1" --file "$state"/archives/*.orig.tar.?z
  fi
  rm -r "$state"
}
