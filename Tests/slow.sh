#!/bin/sh
# Runs a test that takes minutes, but only if it is asked for.
if [ "${LOCKSTEP_SLOW_TESTS-0}" = 0 ]; then
    echo "skipped: it takes minutes; set LOCKSTEP_SLOW_TESTS=1"
    exit 77
fi
exec "$@"
