#!/usr/bin/env bash
# Tries one page of the manual: check_page.sh SOURCE-FOLDER BUILD-FOLDER PAGE.
#
# Its links to files must lead somewhere. Its marked blocks run from top to bottom in a scratch folder, which holds a
# copy of bundles/ and an image.npy for the example there, with gpufuse installed where PATH, CMake and pkg-config look.
# A mark is a comment on the line before a fenced block:
#
#   <!-- test: run -->                      an sh block must succeed; in a console block each "$ command" runs, and the
#                                           lines after it must be among its output, with "..." for any text
#   <!-- test: file NAME -->                the block is saved as NAME
#   <!-- test: compile -->                  C that must compile as a file
#   <!-- test: statements DECLARATIONS -->  C that must compile as a function's body, with bundle, runtime and error
#
# One mark needs no block. It is for a file that the reader makes with Python or brings along:
#
#   <!-- test: replace NAME PATH -->        later blocks get PATH, which may be relative to tests/docs, in place of NAME
set -euo pipefail
source_dir=$1 build_dir=$2 page=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
line_number=0 dead_links=()
declare -A replacements

fail() {
  echo "$page:$line_number: $*" >&2
  exit 1
}

set_up() {
  local prefix=$scratch/prefix libraries
  cmake --install "$build_dir" --prefix "$prefix" >/dev/null
  libraries=$(dirname "$(find "$prefix" -name libgpufuse.a)")
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix PKG_CONFIG_PATH=$libraries/pkgconfig
  export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$(command -v "$CC")" "${CFLAGS-}" >"$prefix/bin/cc" # this build's sanitizers
  chmod +x "$prefix/bin/cc"
  mkdir "$scratch/page"
  cd "$scratch/page"
  cp -R "$source_dir/bundles" .
  {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n' "{'descr': '|u1', 'fortran_order': False, 'shape': (1, 1, 16, 72), }"
    head -c $((16 * 72)) /dev/zero
  } >image.npy
}

compile() {
  "$CC" -x c -std=c11 -fsyntax-only -Wall -Wextra -Werror -Wno-unused -Wno-unused-parameter -Wno-uninitialized \
    -Wno-missing-field-initializers -D_POSIX_C_SOURCE=200809L -DCL_TARGET_OPENCL_VERSION=120 -I. \
    -I"$source_dir"/{include,compiler} \
    -include{CL/cl.h,gpufuse/gpufuse.h,stdbool.h,stdint.h,stdio.h,stdlib.h,string.h} - ||
    fail "the block that ends here does not compile"
}

# shows EXPECTED OUTPUT: whether some line matches, however the two are spaced.
shows() {
  local pattern
  pattern=$(sed -E 's/[][\\.*^$+?(){}|]/\\&/g; s/ *(\\\.){3} */.*/g; s/^ +| +$//g; s/ +/ +/g' <<<"$1")
  grep -qE -- "^ *$pattern *\$" <<<"$2"
}

# A command may fail only if the page shows what it then prints.
run_console() {
  local line command='' output='' unexplained=0
  while IFS= read -r line; do
    if [[ $line == '$'* ]]; then
      ((!unexplained)) || fail "$command failed:"$'\n'"$output"
      command=${line#\$}
      while [[ $command == *\\ ]] && IFS= read -r line; do command=${command%\\}$line; done
      output=$(bash -c "$command" 2>&1 </dev/null) || unexplained=1
    elif [[ $line == *[!.\ ]* ]]; then
      shows "$line" "$output" || fail "$command did not print"$'\n'"$line"$'\n'"but"$'\n'"$output"
      unexplained=0
    fi
  done <<<"$1"'$ true'
}

try_block() {
  local verb=$1 argument=$2 language=$3 text=$4 name
  for name in "${!replacements[@]}"; do text=${text//"$name"/"${replacements[$name]}"}; done
  case $verb:$language in
  run:sh) bash -euo pipefail -c "$text" </dev/null || fail "the block that ends here failed" ;;
  run:console) run_console "$text" ;;
  file:*) mkdir -p "$(dirname "$argument")" && printf %s "$text" >"$argument" ;;
  compile:c) compile <<<"$text" ;;
  statements:c)
    compile <<<"int f(gfb_bundle *bundle, gfb_runtime *runtime, gfb_error error) { $argument {"$'\n'"$text} return 0; }"
    ;;
  *) fail "the mark \"$verb\" does not go with a block of \"$language\"" ;;
  esac
}

check_links() {
  local rest=$1 link='\]\(([^):#]+)[)#](.*)'
  while [[ $rest =~ $link ]]; do
    [[ -e $(dirname "$page")/${BASH_REMATCH[1]} ]] || dead_links+=("${BASH_REMATCH[1]}")
    rest=${BASH_REMATCH[2]}
  done
}

read_page() {
  local line verb='' argument='' language='' text='' in_block=0 mark='^<!-- test: ([a-z]+) ?(.*[^ ])? *-->$'
  while IFS= read -r -u 3 line; do
    line_number=$((line_number + 1))
    if ((in_block)) && [[ $line == '```' ]]; then
      [[ -z $verb ]] || try_block "$verb" "$argument" "$language" "$text"
      in_block=0 verb=''
    elif ((in_block)); then
      text+=$line$'\n'
    elif [[ $line == '```'* ]]; then
      in_block=1 language=${line#'```'} text=''
    elif [[ -n $verb && -n $line ]]; then
      fail "a block must follow the mark"
    elif [[ $line =~ $mark ]]; then
      verb=${BASH_REMATCH[1]} argument=${BASH_REMATCH[2]}
      if [[ $verb == replace ]]; then
        replacements[${argument% *}]=$(cd "$source_dir/tests/docs" && realpath -e "${argument#* }") verb=''
      fi
    elif [[ $line == *'<!-- test'* ]]; then
      fail "the mark is misspelt"
    else
      check_links "$line"
    fi
  done 3<"$page"
  ((!in_block)) || fail "a block is not closed"
  ((!${#dead_links[@]})) || fail "these links lead nowhere: ${dead_links[*]}"
}

set_up
read_page
