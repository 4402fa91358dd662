# shellcheck shell=bash
# Downloads and builds, kept outside the checkout and shared by every clone. Sourced, not run.
#
# The functions that print a folder send everything else to standard error.

if [[ -n ${REPRIEVE_TEST_CACHE:-} ]]; then
  cache=$REPRIEVE_TEST_CACHE
elif ((EUID == 0)); then
  cache=/var/cache/reprieve-test # The databases run as nobody, who cannot enter root's home.
else
  cache=${XDG_CACHE_HOME:-$HOME/.cache}/reprieve-test
fi
umask 022

# need PROGRAM ADVICE fails, with the advice, unless the program is on PATH.
need() {
  command -v "$1" >/dev/null && return
  echo "$1 is not on PATH: $2" >&2
  return 1
}

need_java() { need java "install JDK 17"; }

# locked NAME COMMAND... runs one holder of NAME at a time. The lock dies with its holder.
locked() {
  need flock "install util-linux" && mkdir -p "$cache/locks" || return
  (flock 9 && "${@:2}") 9>"$cache/locks/$1"
}

# cached NAME BUILD... prints the folder NAME, once "BUILD... FOLDER" has filled it.
# Conda and Python environments cannot be moved, so a stamp marks success, not a rename.
cached() {
  local folder=$cache/$1
  [[ -f $folder/.complete ]] || locked "$1" fill "$folder" "${@:2}" >&2 || return
  echo "$folder"
}

fill() {
  [[ -f $1/.complete ]] && return # Another run built it while this one waited.
  rm -rf "$1" && "${@:2}" "$1" && touch "$1/.complete"
}

# digest FOLDER PATH... names the contents of the files under each PATH of FOLDER.
digest() {
  (cd "$1" && find "${@:2}" -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum | cut -c1-12)
}

# conda_package NAME VERSION prints the folder that holds that conda-forge package's programs.
conda_package() {
  local folder
  folder=$(cached "$1-$2" install_conda_package "$1=$2") && echo "$folder/bin"
}

install_conda_package() {
  need micromamba "see https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" &&
    locked micromamba micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$2" "$1"
}

maven() {
  # Maven 3.8 does not guard its local repository against a second Maven.
  need mvn "install Maven" && locked maven mvn --batch-mode --quiet "$@"
}

# maven_jar GROUP ARTIFACT VERSION prints the path of that jar.
maven_jar() {
  local folder
  folder=$(cached "$2-$3" copy_maven_jar "$1:$2:$3") && echo "$folder/$2-$3.jar"
}

copy_maven_jar() {
  maven org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy -Dartifact="$1" -DoutputDirectory="$2"
}

# maven_project FOLDER [OPTION...] builds a copy of the project in FOLDER, and prints the folder
# that holds its "classes" and its "dependency" jars. An edit to pom.xml or src builds it anew.
maven_project() {
  local inputs=(pom.xml) key folder
  [[ -d $1/src ]] && inputs+=(src)
  key=$({ digest "$1" "${inputs[@]}" && echo "${*:2}"; } | sha256sum | cut -c1-12)
  folder=$(cached "${1##*/}-$key" build_maven_project "$@") && echo "$folder/target"
}

build_maven_project() {
  local folder=${*: -1}
  cp -R "$1" "$folder" && maven --file "$folder/pom.xml" "${@:2:$#-2}" compile dependency:copy-dependencies
}
