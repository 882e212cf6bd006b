#!/bin/bash
# --report, on the default device and on a remote one that computes nothing.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/common.sh"

exits 0 gpufusec --report --target native
[[ $(grep -c ' right .* ms' out) == 9 ]] || die "not every row is right: $(cat out)"
holds out "GB/s" "GFLOP/s" "GOP/s" "extensions  cl_"

# What the owner typed, and what went wrong, stay out of the report.
odd_name=$'Mali-G610\e[2J\nr0p0'
compiles 1 --report --target portable --remote "env OWNER=alice 'MOCK_NAME=$odd_name' $mock_server"
holds out 'device      Mali-G610\x1b[2J r0p0' "picks       'mali'" cl_khr_byte_addressable_store "4 compute units"
[[ $(grep -c WRONG out) == 9 ]] || die "a wrong result passed: $(cat out)"
says "9 of the measurements"
lacks out alice
lacks out "${mock#*=}"

compiles 1 --report --target portable --remote "env OWNER=alice MOCK_CRASH=any $mock_server"
holds out FAILED
holds err alice died
lacks out alice

compiles 1 --report --target cpu --remote "$mock_server"
says "nothing was measured"
refuses 2 "and not a model" --report product.onnxtxt
refuses 2 "and not --tune" --report --tune rapid
