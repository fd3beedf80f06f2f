#!/bin/sh
set -eu
level=$1
seed=$2
bytes=$(awk -v seed="$seed" 'BEGIN { srand(seed); for (i = 0; i < 20000; i++) print int(rand() * 1000) }' | gzip "-$level" | wc -c)
echo "{\"bytes\": $bytes}" >>"$SYRINX_METRICS"
