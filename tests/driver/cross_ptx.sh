#!/bin/bash
# PTX with no device and no ptxas.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

compile() { env "${no_driver[@]}" GPUFUSE_PTXAS= gpufusec layers.onnxtxt --target nvidia "$@"; }
compile --explain >out 2>err || { grep -q "was not found" err && skip "$(cat err)"; }

for precision in fp32 fp16; do
  exits 0 compile --precision $precision -o $precision.gfb
  exits 0 gpufuse info $precision.gfb --json
  holds out '"ptx"'
  lacks out '"cubin"'
done
exits 0 compile -o again.gfb
cmp fp32.gfb again.gfb

# A libclc in clang's resource folder comes first. This one is broken, so that clang names it.
own=$scratch/resources/lib/nvptx64-unknown-nvidiacl/libclc.bc
mkdir -p "$(dirname "$own")" && echo "no bitcode" >"$own"
cat >new-clang <<END
#!/bin/bash
[[ \$1 != -print-resource-dir ]] || exec echo "$scratch/resources"
exec "${GPUFUSE_CLANG:-clang}" "\$@"
END
chmod +x new-clang
exits 1 env -u GPUFUSE_LIBCLC GPUFUSE_CLANG="$scratch/new-clang" gpufusec layers.onnxtxt --target nvidia -o own.gfb
holds err "$own"
