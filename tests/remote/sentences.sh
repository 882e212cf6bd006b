#!/bin/bash
# Each way in which a remote command can fail gets one sentence with the next step, and leaves the previous bundle.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

echo previous >net.gfb

# fails COMMAND TEXT...
fails() {
  compiles 1 product.onnxtxt -o net.gfb --remote "$1"
  says "error: --remote " "${@:2}"
  holds net.gfb previous
}

fails "no-such-program serve" "cannot be found" "No such file" "give its full path"
fails "sh -c 'no-such-program serve'" "cannot be found" "no-such-program"
fails "sh -c 'echo Connection refused >&2; exit 255'" "ended before" '"Connection refused"' "run it by hand"
fails "sh -c 'printf \"\\033[2J\"'" '"\x1b[2J"'
fails "sh -c 'echo error: a terminal; echo Connection closed >&2'" '"error: a terminal"'
fails "yes welcome" "prints something else" 'it printed "w'
fails "echo gpufuse-serve 99.0.0" "reaches gpufuse 99.0.0" "put this release's gpufuse there"
fails "sh -c 'echo \"\$0\" >&2; exit 2' \"gpufuse: unknown command 'serve'\"" "an earlier release"
fails "printf 'gpufuse-serve 0.1.0\\r\\n'" "does not pass bytes on unchanged" "ssh -T"
fails "sh -c '\"\$@\" 2>&1' sh $mock_server" "keeps standard error apart"
fails "faulty_link cut 100 cut.count $mock_server" "lost its link" "run this again"
fails "sh -c 'echo >>logins; MOCK_NAME=\$(wc -l <logins) exec \"\$@\"' sh $mock_server" "another device or driver"
GPUFUSE_REMOTE_TIMEOUT=1 fails "sleep 1000" "did not start 'gpufuse serve' for 1 s" "password"
GPUFUSE_REMOTE_TIMEOUT=2 fails "faulty_link stall 100 stall.count $mock_server" "for 2 s" "GPUFUSE_REMOTE_TIMEOUT"

compiles 0 product.onnxtxt -o net.gfb --remote "sh -c 'echo Welcome aboard; exec \"\$@\"' sh $mock_server"
holds err 'printed "Welcome aboard"' "silence the login script"

compiles 0 product.onnxtxt -o net.gfb --remote no-such-program --target portable
holds err "--remote is not used"

refuses 2 "lacks a closing '" product.onnxtxt -o net.gfb --remote "ssh 'board"
refuses 2 "needs a command" product.onnxtxt -o net.gfb --remote " "
GPUFUSE_REMOTE_TIMEOUT=soon refuses 2 "takes whole seconds" product.onnxtxt -o net.gfb --remote true

# The server by itself.
exits 0 gpufuse serve </dev/null
holds out "gpufuse-serve "
exits 1 gpufuse serve <product.onnxtxt
holds err "no request of 'gpufusec --remote'"
exits 1 gpufuse serve <<<"short"
holds err "ended within a request"
exits 2 gpufuse serve net.gfb
