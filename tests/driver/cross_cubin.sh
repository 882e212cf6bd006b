#!/bin/bash
# A cubin for each architecture, with no device.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

compile() { env "${no_driver[@]}" gpufusec layers.onnxtxt "$@"; }
compile --target nvidia:sm_90 --explain >out 2>err || { grep -q "was not found" err && skip "$(cat err)"; }

for architecture in sm_75 sm_80 sm_86 sm_89 sm_90; do
  exits 0 compile --target nvidia:$architecture --precision fp16 -o $architecture.gfb
  exits 0 gpufuse info $architecture.gfb --json
  holds out '"cubin"' "nvidia:$architecture"
done
exits 0 compile --target nvidia:sm_90 -o fp32.gfb

# What the first release found on an H100 must still apply. This is an attention of MiniLM.
cat >heads.onnxtxt <<'EOF'
<ir_version: 10, opset_import: ["" : 23]>
heads (float[32, 12, 128, 32] q, float[32, 12, 128, 32] k, float[32, 12, 128, 32] v) => (float[32, 12, 128, 32] y) {
  y = Attention(q, k, v)
}
EOF
exits 0 gpufusec heads.onnxtxt -o heads.gfb --target nvidia:sm_90 --precision fp16 --explain \
  --tuning-file "$here/../bench/h100.tuning"
holds out "attention_tensor block=32 stages=2"

# ptxas succeeds where it has to serialize wgmma, and only says so.
cat >slow-ptxas <<END
#!/bin/bash
echo "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized" >&2
exec "${GPUFUSE_PTXAS:-ptxas}" "\$@"
END
chmod +x slow-ptxas
GPUFUSE_PTXAS=$scratch/slow-ptxas exits 0 compile --target nvidia:sm_90 -o slow.gfb
holds err "will be right but slow" "instructions are serialized"

# The bytes depend neither on the run nor on the number of cores.
setarch -R true || skip "ptxas repeats itself only where address randomization can be turned off"
core=$(taskset -cp $$ | grep -oE '[0-9]+$')
exits 0 taskset -c "$core" gpufusec layers.onnxtxt --target nvidia:sm_90 --precision fp16 -o again.gfb
cmp sm_90.gfb again.gfb
