#!/bin/sh
# A warm worker needs no library: a line in on descriptor 3, a line out on 4.
echo '{"ready": true}' >&4
exec jq --unbuffered --compact-output '. as $job | {id} + try {result: ($job.args | add)} catch {error: .}' <&3 >&4
