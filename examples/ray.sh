#!/bin/sh
# Judge the example cases on a Ray cluster that lasts for this run. Options are passed on.
# For a real cluster, give its address in place of `local`.
exec stepeval-local judge "$(dirname "$0")/cases.jsonl" --ray local -o results.jsonl "$@"
