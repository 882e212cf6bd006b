#!/usr/bin/env bash
# Several sets of shapes, and an embedding that is also the output projection, need one copy of their weight.
# shellcheck source=common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
rows=256 columns=96

# Small whole numbers, so that every sum is exact, in halves too.
formulas='function w(i, j) { return (i * i + 3 * j + i * j) % 7 - 3 }
          function x(i, j) { return (5 * i + j * j) % 4 }
          function id(i) { return (37 * i + 11) % R }'
compute() { awk -v R=$rows -v C=$columns -v N="${2-0}" "$formulas BEGIN { $1 }"; }

weight=$(compute 'for (i = 0; i < R * C; i++) printf "%s%d", i ? ", " : "", w(int(i / C), i % C)')

# model NAME INPUT NODES: those make `sums`.
model() {
  echo "<ir_version: 8, opset_import: [\"\" : 21]> g ($2 in) => (y) <float[$rows, $columns] w = {$weight}> {
    $3 y = Cast <to = 6> (sums) }" >"$1.onnxtxt"
}
model matmul "int32[n, $rows]" 'x = Cast <to = 1> (in) sums = MatMul(x, w)'
model transposed 'int32[n]' 'e = Gather(w, in) t = Transpose(w) sums = MatMul(e, t)'
model gemm 'int32[n]' 'e = Gather(w, in) sums = Gemm <transB = 1> (e, w)'

for n in 1 32 64; do
  mapfile -t numbers < <(compute 'for (i = 0; i < N * R; i++) print x(int(i / R), i % R)' $n)
  write_ints "matmul_$n.npy" "$n, $rows"
  printf '%b\0\0\0' "${numbers[@]/#/\\0}" >>"matmul_$n.npy" # each is one octal digit
  compute 'for (i = 0; i < N; i++) for (j = 0; j < C; j++) {
    s = 0; for (k = 0; k < R; k++) s += x(i, k) * w(k, j); print s }' $n >"matmul_$n.want"

  mapfile -t numbers < <(compute 'for (i = 0; i < N; i++) print id(i)' $n)
  write_ints "tied_$n.npy" "$n," "${numbers[@]}"
  compute 'for (i = 0; i < N; i++) for (j = 0; j < R; j++) {
    s = 0; for (k = 0; k < C; k++) s += w(id(i), k) * w(j, k); print s }' $n >"tied_$n.want"
done

# holds_at_most COPIES TARGET: of the weight, stored and prepared together, for all the sets.
holds_at_most() {
  local stored prepared copy=$((rows * columns * element_bytes))
  read -r stored prepared < <(weight_bytes net.gfb "$2")
  ((stored >= copy && 100 * stored <= 105 * copy)) || die "$name stores $stored bytes for a weight of $copy"
  ((100 * (stored + prepared) <= 105 * $1 * copy)) || die "$name on $2 prepares $prepared bytes for a weight of $copy"
  prepared_by_any=$((prepared_by_any + prepared))
}

prepared_by_any=0
while read -r name data precision element_bytes first second; do
  exits 0 gpufusec "$name.onnxtxt" -o net.gfb --dim n=1,32,64 --precision "$precision" --target "$first" --target "$second"
  holds_at_most 1 "$first"
  holds_at_most 2 "$second"
  for target in "$first" "$second"; do
    for n in 1 32 64; do
      exits 0 gpufuse run net.gfb --target "$target" --input "in=${data}_$n.npy" --output-dir results
      tail -c $((4 * $(wc -l <"${data}_$n.want"))) results/output_0.npy | od -An -v -td4 -w4 | tr -d ' ' |
        cmp - "${data}_$n.want" || die "$name is wrong on $target at n=$n"
    done
  done
done <<'END'
matmul matmul fp32 4 cpu portable
transposed tied fp32 4 portable cpu
gemm tied fp16 2 cpu portable
END
((prepared_by_any > 0)) || die "no second target wanted another layout, so the Prepare stage was not tried"
