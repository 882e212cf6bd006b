#!/bin/bash
# The default targets and --verify, on the default device.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

write_ints counts.npy 1,2 1 2
write_ints ten.npy "" 10
scale=(scale.onnxtxt --shape counts=1x2)

exits 0 gpufusec "${scale[@]}" -o net.gfb --verify --input counts=counts.npy
holds err "'native' is" "'native' agrees" "'portable' agrees"
exits 0 gpufuse info net.gfb --json
grep -qE '"(driver-binary|cubin)"' out || die "no binary in $(cat out)"
holds out '"source"'
gives "11 21" net.gfb --input counts=counts.npy --input factor=ten.npy
gives "11 21" net.gfb --input counts=counts.npy --input factor=ten.npy --from-source

refuses 1 "is int32[1,2], but its file holds int32[]" "${scale[@]}" -o misfit.gfb --target portable --verify --input counts=ten.npy

# The advice of a failed verification works.
half=(overflow.onnxtxt -o half.gfb --target native --device 0 --precision fp16 --verify)
refuses 1 "The first tensor to drift is 'loud'" "${half[@]}"
holds err "--keep-fp32 'amplify'"
lacks err attenuate
lacks err "may never meet"
[[ ! -e half.gfb ]] || die "a bundle that fails verification was written"
exits 0 gpufusec "${half[@]}" --keep-fp32 amplify
holds err agrees
