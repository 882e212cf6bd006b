#!/bin/bash
# Wherever the link fails during tuning, nothing is lost. GPUFUSE_CUTS is the number of random places.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

compiles 0 "${tune[@]}" --tuning-file whole.tuning -o whole.gfb --remote "faulty_link cut -1 count $mock_server"
bytes=$(od -An -td8 count | xargs)
foreign="portable:rows:1x1:p1:r4 normal rows threads=64"

# survives FAULT POSITION: the run fails cleanly, and the next one ends where an undisturbed one does.
survives() {
  echo "$1 at byte $2 of $bytes"
  rm count
  echo previous >net.gfb
  printf 'gpufuse-tuning 1\n%s\n' "$foreign" >net.tuning
  if ! gpufusec "${tune[@]}" --tuning-file net.tuning -o net.gfb --remote "faulty_link $1 $2 count $mock_server" 2>err; then
    says "error: --remote"
    holds net.gfb previous
    lacks err "passed over '"
    if grep -v -e " partial " -e "^$foreign" net.tuning | grep -vxFf whole.tuning; then die "that entry is wrong"; fi
    compiles 0 "${tune[@]}" --tuning-file net.tuning -o net.gfb --remote "$mock_server"
  else # a busy computer times fewer passes
    (($(od -An -td8 count) <= $2)) || die "the fault went unnoticed"
  fi
  holds net.tuning "$foreign"
  grep -vxF "$foreign" net.tuning | cmp - whole.tuning
  cmp net.gfb whole.gfb
}

RANDOM=23
for ((i = 0; i < ${GPUFUSE_CUTS:-6}; i++)); do
  faults=(cut cut flip)
  survives "${faults[i % 3]}" $(((RANDOM << 15 | RANDOM) % bytes))
done
GPUFUSE_REMOTE_TIMEOUT=2 survives stall $((bytes / 3))

# up_to LOGINS: a device that is gone after so many.
up_to() {
  : >logins
  echo "sh -c 'echo >>logins; [ \$(wc -l <logins) -le $1 ] && exec \"\$@\"' sh $mock_server"
}

# The first login describes the device, and each search takes one for the defaults and one for each of 8 candidates.
compiles 1 "${tune[@]}" --tuning-file half.tuning -o net.gfb --remote "$(up_to 15)"
holds err "What has been tuned is in 'half.tuning'"
[[ $(grep -c " rapid " half.tuning) == 1 && $(grep -c " partial " half.tuning) == 1 ]] || die "$(cat half.tuning)"
tried=$(sed -n 's/.* #tried=//p' half.tuning)
((tried >= 2)) || die "the 4 rounds that had a device left $(cat half.tuning)"

# The next run times the defaults, the best so far and only the candidates that are left, and builds two sets.
compiles 0 "${tune[@]}" --tuning-file half.tuning -o net.gfb --remote "$(up_to $((1 + 2 + 8 - tried + 2)))"
cmp half.tuning whole.tuning

# A longer search that fails leaves what a shorter one found.
cp whole.tuning longer.tuning
compiles 1 "${tune[@]}" --tune normal --tuning-file longer.tuning -o net.gfb --remote "$(up_to 4)"
sed 's/ #tried=.*//' longer.tuning | cmp - whole.tuning

# Without a tuning file the results get one, which replaces no other.
echo mine >net.gfb.tuning
compiles 1 "${tune[@]}" -o net.gfb --remote "$(up_to 19)"
holds err "add --tuning-file net.gfb.2.tuning"
holds net.gfb.tuning mine
cmp net.gfb.2.tuning whole.tuning
